package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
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

	etcd *Process
	args []string
}

// StartControlPlane starts one with its files in dir. The arguments go to the apiserver.
func StartControlPlane(dir string, args ...string) (*ControlPlane, error) {
	c := &ControlPlane{Dir: dir}
	err := c.start(args)
	if err != nil {
		c.Stop()
	}
	return c, err
}

func (c *ControlPlane) start(extra []string) (err error) {
	etcd, err := Tool("etcd")
	if err != nil {
		return err
	}
	storage, peer, address := "http://"+FreeAddress(), "http://"+FreeAddress(), FreeAddress()
	if c.etcd, err = Run(c.Dir, nil, etcd, "--data-dir", filepath.Join(c.Dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", storage, "--advertise-client-urls", storage,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer); err != nil {
		return err
	}
	if c.CA, err = certs.NewAuthority(24 * time.Hour); err != nil {
		return err
	}
	serving, err := c.CA.Issue(24*time.Hour, "127.0.0.1")
	if err != nil {
		return err
	}
	token := rand.Text()
	file := func(name string, content []byte) string {
		path := filepath.Join(c.Dir, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return path
	}
	host, port, _ := net.SplitHostPort(address)
	key := file("apiserver.key", serving.Key)
	c.args = append([]string{
		"--etcd-servers", storage, "--bind-address", host, "--advertise-address", host, "--secure-port", port,
		"--tls-cert-file", file("apiserver.crt", serving.Cert), "--tls-private-key-file", key,
		"--token-auth-file", file("tokens.csv", []byte(token+",admin,admin,system:masters\n")), "--authorization-mode", "RBAC",
		"--service-account-key-file", key, "--service-account-signing-key-file", key, "--service-account-issuer", "https://" + address,
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "127.77.0.0/24",
		"--disable-admission-plugins", "ServiceAccount", // no controller makes the default accounts
	}, extra...)
	if err != nil {
		return err
	}
	c.Config = &rest.Config{Host: "https://" + address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: c.CA.Cert}, QPS: -1, WarningHandler: rest.NoWarnings{}}
	c.Client, c.Dynamic = kubernetes.NewForConfigOrDie(c.Config), dynamic.NewForConfigOrDie(c.Config)
	if c.Kubeconfig, err = c.KubeconfigFor(token); err != nil {
		return err
	}
	if err := c.StartAPIServer(); err != nil {
		return err
	}
	_, err = c.Client.CoreV1().Namespaces().Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}, metav1.CreateOptions{})
	return err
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
	served := c.Dynamic.Resource(schema.GroupVersionResource{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Resource: crd.Spec.Names.Plural})
	return Eventually(ctx, func() error {
		_, err := served.List(ctx, metav1.ListOptions{})
		return err
	})
}

// StartAPIServer starts the apiserver, again if it was stopped, and waits until it is ready.
func (c *ControlPlane) StartAPIServer() error {
	path, err := Tool("kube-apiserver")
	if err != nil {
		return err
	}
	if c.APIServer, err = Run(c.Dir, nil, path, c.args...); err != nil {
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

// KubeconfigFor writes a kubeconfig with a token, and gives its path.
func (c *ControlPlane) KubeconfigFor(token string) (string, error) {
	path := filepath.Join(c.Dir, fmt.Sprintf("kubeconfig-%.8s", rand.Text()))
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": {Server: c.Config.Host, CertificateAuthorityData: c.CA.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}, path)
}

// Stop ends both processes.
func (c *ControlPlane) Stop() {
	c.APIServer.Kill()
	c.etcd.Kill()
}
