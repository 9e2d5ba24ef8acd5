package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/gateway/certs"
)

// Namespace is usher's own. Every control plane has it.
const Namespace = "usher-system"

// RequestTimeout is the longest that a test waits for one HTTP answer. It is longer than
// the apiserver's own limit, so it ends only a request that hangs.
const RequestTimeout = 2 * time.Minute

// WithServiceAccounts is the argument that gives Pods their tokens, as in a real cluster. It is not the default,
// because no controller creates the default accounts.
const WithServiceAccounts = "--enable-admission-plugins=ServiceAccount"

// APIServerEnv adds to the environment of every apiserver.
var APIServerEnv []string

// ControlPlane is etcd and a kube-apiserver. There are no controllers and no
// kubelet, so Pods are stored and never run. A Service's cluster IP is a
// loopback address, so listening on it makes a Service reference work.
type ControlPlane struct {
	Dir string
	// Kubeconfig and Config are the administrator's.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	// CA has issued the apiserver's certificate, and can issue others.
	CA        *certs.Authority
	APIServer *Process

	server Server
	etcd   *Process
	args   []string
}

// Server is a version of kube-apiserver that "make tools" installs.
type Server int

const (
	// Current is the version that most tests use.
	Current Server = iota
	// Oldest is the oldest version that usher supports.
	Oldest
)

func (s Server) path() (string, error) {
	if s == Current {
		return Tool("kube-apiserver")
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(cache, "oldest", "bin", "kube-apiserver"))
	if err != nil {
		return "", fmt.Errorf("%w; run \"make tools\"", err)
	}
	return path, nil
}

// StartControlPlane starts a control plane of the current version.
func StartControlPlane(dir string, args ...string) (*ControlPlane, error) {
	return Current.Start(dir, args...)
}

// Start starts a control plane with its files in dir. The arguments go to the apiserver.
func (s Server) Start(dir string, args ...string) (*ControlPlane, error) {
	c := &ControlPlane{Dir: dir, server: s}
	err := c.start(args)
	if err != nil {
		c.Stop()
	}
	return c, err
}

func (c *ControlPlane) start(extra []string) error {
	storage, err := c.startEtcd()
	if err != nil {
		return err
	}
	err = c.configure(storage)
	if err != nil {
		return err
	}
	c.args = append(c.args, extra...)
	if !slices.Contains(extra, WithServiceAccounts) {
		c.args = append(c.args, "--disable-admission-plugins", "ServiceAccount")
	}
	err = c.StartAPIServer()
	if err != nil {
		return err
	}
	own := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}
	_, err = c.Client.CoreV1().Namespaces().Create(context.Background(), own, metav1.CreateOptions{})
	return err
}

// startEtcd returns the URL for etcd's clients.
func (c *ControlPlane) startEtcd() (string, error) {
	etcd, err := Tool("etcd")
	if err != nil {
		return "", err
	}
	storage, peer := "http://"+FreeAddress(), "http://"+FreeAddress()
	c.etcd, err = Run(c.Dir, nil, etcd, "--data-dir", filepath.Join(c.Dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", storage, "--advertise-client-urls", storage,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	return storage, err
}

// configure makes the apiserver's credentials and arguments, and the administrator's clients.
func (c *ControlPlane) configure(storage string) (err error) {
	c.CA, err = certs.NewAuthority(24 * time.Hour)
	if err != nil {
		return err
	}
	serving, err := c.CA.Issue(24*time.Hour, "127.0.0.1")
	if err != nil {
		return err
	}
	address, token := FreeAddress(), rand.Text()
	cert, key := filepath.Join(c.Dir, "apiserver.crt"), filepath.Join(c.Dir, "apiserver.key")
	tokens := filepath.Join(c.Dir, "tokens.csv")
	err = errors.Join(
		os.WriteFile(cert, serving.Cert, 0o600),
		os.WriteFile(key, serving.Key, 0o600),
		os.WriteFile(tokens, []byte(token+",admin,admin,system:masters\n"), 0o600),
	)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address)
	c.args = []string{
		"--etcd-servers", storage,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port,
		"--tls-cert-file", cert, "--tls-private-key-file", key,
		"--token-auth-file", tokens, "--authorization-mode", "RBAC",
		"--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-account-issuer", "https://" + address,
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", serviceRange(),
	}
	c.Config = &rest.Config{
		Host:            "https://" + address,
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.Cert},
		QPS:             -1,
		Timeout:         RequestTimeout,
		WarningHandler:  rest.NoWarnings{},
	}
	c.Client = kubernetes.NewForConfigOrDie(c.Config)
	c.Dynamic = dynamic.NewForConfigOrDie(c.Config)
	c.Kubeconfig, err = c.KubeconfigFor(token)
	return err
}

var ranges atomic.Uint32

// serviceRange is a part of loopback that differs between control planes, so that their Services never meet.
func serviceRange() string {
	return fmt.Sprintf("127.%d.%d.0/24", 100+os.Getpid()%100, ranges.Add(1)%256)
}

// InstallCRD installs a CRD from YAML, and waits until its resource is served.
func (c *ControlPlane) InstallCRD(ctx context.Context, manifest []byte) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(manifest, &crd); err != nil {
		return err
	}
	if _, err := c.Put(ctx, crd); err != nil {
		return err
	}
	served := c.Dynamic.Resource(schema.GroupVersionResource{
		Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Resource: crd.Spec.Names.Plural,
	})
	return Eventually(ctx, func() error {
		_, err := served.List(ctx, metav1.ListOptions{})
		return err
	})
}

// StartAPIServer starts the apiserver and waits until it is ready. A test calls it after it has stopped the apiserver.
func (c *ControlPlane) StartAPIServer() error {
	path, err := c.server.path()
	if err != nil {
		return err
	}
	c.APIServer, err = Run(c.Dir, APIServerEnv, path, c.args...)
	if err != nil {
		return err
	}
	return c.APIServer.Await(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

// KubeconfigFor writes a kubeconfig with a token, and returns its path.
func (c *ControlPlane) KubeconfigFor(token string) (string, error) {
	return c.KubeconfigAt(strings.TrimPrefix(c.Config.Host, "https://"), token)
}

// KubeconfigAt is KubeconfigFor with another HOST:PORT, such as that of a proxy to the apiserver.
func (c *ControlPlane) KubeconfigAt(address, token string) (string, error) {
	return c.kubeconfig(address, &clientcmdapi.AuthInfo{Token: token})
}

// KubeconfigAs is KubeconfigFor with any credentials.
func (c *ControlPlane) KubeconfigAs(user *clientcmdapi.AuthInfo) (string, error) {
	return c.kubeconfig(strings.TrimPrefix(c.Config.Host, "https://"), user)
}

func (c *ControlPlane) kubeconfig(address string, user *clientcmdapi.AuthInfo) (string, error) {
	path := filepath.Join(c.Dir, fmt.Sprintf("kubeconfig-%.8s", rand.Text()))
	cluster := &clientcmdapi.Cluster{Server: "https://" + address, CertificateAuthorityData: c.CA.Cert}
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": user},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}, path)
}

// Stop ends both processes.
func (c *ControlPlane) Stop() {
	c.APIServer.Kill()
	c.etcd.Kill()
}
