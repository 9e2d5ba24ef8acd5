package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/client"
)

// clusterFlags choose a cluster as kubectl does.
type clusterFlags struct{ kubeconfig, context string }

func (c *clusterFlags) flags(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&c.kubeconfig, "kubeconfig", "",
		"the kubeconfig (default: $KUBECONFIG, or ~/.kube/config)")
	cmd.PersistentFlags().StringVar(&c.context, "context", "", "the kubeconfig context (default: the current one)")
}

// named reports whether a flag names the cluster.
func (c *clusterFlags) named() bool { return c.kubeconfig+c.context != "" }

func (c *clusterFlags) config() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.context}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// namespace is that of the context. Without a usable kubeconfig it is "default", and connect says what is wrong.
func (c *clusterFlags) namespace() string {
	namespace, _, _ := c.config().Namespace()
	return cmp.Or(namespace, metav1.NamespaceDefault)
}

func (c *clusterFlags) connect() (*cluster.Client, error) {
	config, err := c.config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	} else if err != nil {
		return nil, err
	}
	return cluster.NewClient(config)
}

var errNoCluster = errors.New("there is no kubeconfig; give one with --kubeconfig")

// target chooses where a command goes: to a gateway's admin API if any flag
// names one, and otherwise to the cluster of the current context and the gateway in it.
type target struct {
	cluster                                  clusterFlags
	server, dataDir, tokenFile, caFile, home string
}

func (t *target) flags(cmd *cobra.Command) {
	t.cluster.flags(cmd)
	f := cmd.PersistentFlags()
	f.StringVar(&t.server, "server", "",
		"the URL of a gateway's admin port ($USHER_SERVER; with --data-dir, default "+client.DefaultServer+")")
	f.StringVar(&t.dataDir, "data-dir", "",
		"take token and CA from this data folder of a gateway without a cluster ($USHER_DATA_DIR)")
	f.StringVar(&t.tokenFile, "token-file", "",
		"a file with the token for --server (default: $USHER_TOKEN, or the data folder's, or the kubeconfig's)")
	f.StringVar(&t.caFile, "ca-file", "",
		"the CA of --server (default: the data folder's, or the one that usher publishes in the cluster)")
	f.StringVar(&t.home, "usher-namespace", server.DefaultNamespace, "usher's own namespace")
}

// namesGateway takes in the environment, which a cluster named by a flag overrules.
func (t *target) namesGateway() bool {
	if !t.cluster.named() {
		t.server = cmp.Or(t.server, os.Getenv("USHER_SERVER"))
		t.dataDir = cmp.Or(t.dataDir, os.Getenv("USHER_DATA_DIR"))
	}
	return t.server+t.dataDir+t.tokenFile+t.caFile != ""
}
