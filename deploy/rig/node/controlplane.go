//go:build linux

package node

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/certs"
)

// CertificateLifetime is long enough that usher does not warn of a certificate's end.
const CertificateLifetime = 365 * 24 * time.Hour

// makeCredentials makes the apiserver's certificate, and the administrator's token and clients.
func (n *Node) makeCredentials() error {
	ca, err := certs.NewAuthority(CertificateLifetime)
	if err != nil {
		return err
	}
	serving, err := ca.Issue(CertificateLifetime, IP, apiserverIP)
	if err != nil {
		return err
	}
	config := &rest.Config{
		Host:            "https://" + IP + ":6443",
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: ca.Cert},
		QPS:             -1,
		Timeout:         rig.RequestTimeout,
		WarningHandler:  rest.NoWarnings{},
	}
	n.API = &rig.ControlPlane{
		Dir: n.dir, CA: ca, Config: config,
		Client: kubernetes.NewForConfigOrDie(config), Dynamic: dynamic.NewForConfigOrDie(config),
	}
	n.API.Kubeconfig, err = n.API.KubeconfigFor(config.BearerToken)
	return errors.Join(err,
		n.write("ca.crt", ca.Cert),
		n.write("apiserver.crt", serving.Cert),
		n.write("apiserver.key", serving.Key),
		n.write("tokens.csv", []byte(config.BearerToken+",admin,admin,system:masters\n")),
	)
}

func (n *Node) startAPIServer(ctx context.Context, options Options) error {
	key := n.path("apiserver.key")
	args := []string{
		"--etcd-servers=http://127.0.0.1:2379",
		"--advertise-address=" + IP, "--service-cluster-ip-range=" + serviceRange,
		"--tls-cert-file=" + n.path("apiserver.crt"), "--tls-private-key-file=" + key,
		"--token-auth-file=" + n.path("tokens.csv"), "--client-ca-file=" + n.path("ca.crt"),
		"--authorization-mode=RBAC",
		"--service-account-key-file=" + key, "--service-account-signing-key-file=" + key,
		"--service-account-issuer=" + n.API.Config.Host,
		"--kubelet-preferred-address-types=InternalIP",
	}
	if options.AdmissionConfiguration != "" {
		args = append(args, "--admission-control-config-file="+n.path("admission.yaml"))
	}
	err := errors.Join(
		n.write("admission.yaml", []byte(options.AdmissionConfiguration)),
		n.daemon("etcd", "--data-dir="+n.path("etcd"), "--unsafe-no-fsync"),
		n.daemon("kube-apiserver", args...),
	)
	if err != nil {
		return err
	}
	return n.daemons["kube-apiserver"].Await(func() error {
		return n.API.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).Do(ctx).Error()
	})
}

func (n *Node) startControllers() error {
	kubeconfig := "--kubeconfig=" + n.API.Kubeconfig
	return errors.Join(
		n.daemon("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0"),
		n.daemon("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--use-service-account-credentials", "--service-account-private-key-file="+n.path("apiserver.key"),
			"--root-ca-file="+n.path("ca.crt"), "--flex-volume-plugin-dir="+n.path("volume-plugins")),
	)
}
