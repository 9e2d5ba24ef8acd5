package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/plugins/api"
)

// DefaultNamespace is usher's own in a cluster.
const DefaultNamespace = "usher-system"

// Config is a gateway's settings, one for each flag of usher serve.
type Config struct {
	Version string
	// Path is a file or folder of plugins. Empty means none.
	Path string
	// Cluster puts the gateway in cluster mode. Nil keeps its state in DataDir.
	Cluster *rest.Config
	DataDir string
	Address Address

	Listen, AdminListen, MetricsListen string

	// InPod says that the host's name is this replica's alone. PodIP is the Pod's address, if it is known.
	InPod bool
	PodIP string

	// Tunnel serves the admin API through the webhook port too, in cluster mode.
	Tunnel bool
	// BarePaths serves /mutate and /validate in cluster mode. Without a cluster they are always served.
	BarePaths bool
	// NoAdoption keeps other people's webhook configurations native, whatever the Adoptions say.
	NoAdoption bool

	// TLSCert and TLSKey replace the gateway's own certificate, and CABundle vouches for them.
	TLSCert, TLSKey, CABundle string
	// ClientCA vouches for the apiserver's client certificate. Empty asks for none.
	ClientCA string
	// PluginCert and PluginKey are shown to plugins that ask for a client certificate.
	PluginCert, PluginKey string
	// CAOverlap is how long each step of a CA's rotation lasts.
	CAOverlap time.Duration
}

// Address is how the apiserver reaches a gateway.
type Address struct {
	// Namespace is usher's own. Empty means DefaultNamespace in a cluster, and none without.
	Namespace string
	// Service is NAME or NAME:PORT. At most one of it and AdvertiseURL is set.
	Service      string
	AdvertiseURL string
}

// ClientConfig gives the address for an entry, without a caBundle.
func (a Address) ClientConfig() (regv1.WebhookClientConfig, error) {
	var config regv1.WebhookClientConfig
	if err := a.checkNamespace(); err != nil {
		return config, err
	}
	if (a.Service == "") == (a.AdvertiseURL == "") {
		return config, errors.New("say how the apiserver reaches usher, with one of --service and --advertise-url")
	}
	if a.AdvertiseURL != "" {
		u, err := url.Parse(a.AdvertiseURL)
		if err != nil || u.Hostname() == "" || "https://"+u.Host != strings.TrimSuffix(a.AdvertiseURL, "/") {
			return config, errors.New("--advertise-url must be https://HOST or https://HOST:PORT")
		}
		config.URL = new("https://" + u.Host)
		return config, nil
	}
	name, port, _ := strings.Cut(a.Service, ":")
	number, err := strconv.ParseUint(cmp.Or(port, "443"), 10, 16)
	if err != nil || number == 0 || len(validation.IsDNS1123Label(name)) > 0 {
		return config, errors.New("--service must be the NAME or NAME:PORT of a Service in usher's namespace")
	}
	config.Service = &regv1.ServiceReference{
		Namespace: cmp.Or(a.Namespace, DefaultNamespace), Name: name, Port: new(int32(number)),
	}
	return config, nil
}

// hostname is the name by which the apiserver calls the gateway. It is empty if the address is not given or not valid.
func (a Address) hostname() string {
	config, err := a.ClientConfig()
	if err != nil {
		return ""
	}
	target, _ := (&api.Spec{ClientConfig: config}).Address()
	return target.Hostname()
}

func (a Address) checkNamespace() error {
	if a.Namespace == "default" || strings.HasPrefix(a.Namespace, "kube-") {
		return fmt.Errorf("--namespace %s: usher's namespace is exempt from all plugins, so it must be one of its own",
			a.Namespace)
	}
	if problems := validation.IsDNS1123Label(cmp.Or(a.Namespace, DefaultNamespace)); len(problems) > 0 {
		return fmt.Errorf("--namespace: %s", problems[0])
	}
	return nil
}

// check refuses settings that contradict each other or would do nothing.
func (c *Config) check() error {
	switch {
	case (c.TLSCert == "") != (c.TLSKey == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case (c.PluginCert == "") != (c.PluginKey == ""):
		return errors.New("--plugin-cert and --plugin-key go together")
	case c.CABundle != "" && (c.TLSCert == "" || c.Cluster == nil):
		return errors.New("--ca-bundle is for cluster mode with --tls-cert")
	case c.Tunnel && c.Cluster == nil:
		return errors.New("--tunnel is for cluster mode")
	case c.Cluster != nil && c.DataDir != "":
		return errors.New("--data-dir is for a gateway without a cluster; with one, Kubernetes holds the state")
	case c.Cluster != nil || c.Address.Service != "" || c.Address.AdvertiseURL != "":
		_, err := c.Address.ClientConfig()
		return err
	}
	return c.Address.checkNamespace()
}

// hosts are the names that the gateway's own certificate is issued for.
func (c *Config) hosts() []string {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	for _, listen := range []string{c.Listen, c.AdminListen} {
		if host, _, _ := net.SplitHostPort(listen); host != "" && !net.ParseIP(host).IsUnspecified() {
			hosts = append(hosts, host)
		}
	}
	if name := c.Address.hostname(); name != "" {
		hosts = append(hosts, name)
		if c.Address.Service != "" {
			hosts = append(hosts, name+".cluster.local", strings.TrimSuffix(name, ".svc"))
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
