package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/gateway/dispatch"
	"github.com/usher-gateway/usher/gateway/dispatch/upstream"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/registry"
)

func explainCommand() *cobra.Command {
	var flags explainFlags
	var output format
	var config string
	t := new(target)
	cmd := &cobra.Command{
		Use:   "explain -f MANIFEST",
		Short: "Dry-run a manifest, and show what each plugin did",
		Long: `Dry-run a manifest, and show what each mutator and validator did.

In a cluster, which is the default, it does what kubectl apply --dry-run=server
does, as you. The verdict and the final object are the apiserver's.

Without a cluster it calls only the plugins, and says what it could not check:
with --config those in the files, from this host, and with --data-dir those of a
running gateway.

The exit code is 0 if every object is allowed, and 1 if any is refused.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := flags.request(cmd)
			if err != nil {
				return err
			}
			var list *explain.List
			switch {
			case config != "":
				list, err = explainFromFiles(cmd, config, request)
			case usesKubeconfig(t):
				list, err = explainInCluster(cmd, t, request)
			default:
				list, err = explainAtGateway(cmd, t, request)
			}
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if err := output.print(out, list, func() { printExplanations(out, list.Items) }); err != nil {
				return err
			}
			if !list.Allowed {
				return errNo
			}
			return nil
		},
	}
	flags.add(cmd)
	output.flag(cmd)
	t.flags(cmd)
	cmd.Flags().StringVar(&config, "config", "",
		"a file or folder of AdmissionPlugins and PluginOverrides, in place of a cluster")
	return cmd
}

// explainFlags say what to explain.
type explainFlags struct {
	files, old                 filenames
	operation, namespaceLabels string
	options                    explain.Options
}

func (e *explainFlags) add(cmd *cobra.Command) {
	e.files.flag(cmd, "objects")
	f := cmd.Flags()
	f.StringVar(&e.operation, "operation", string(explain.Apply),
		"APPLY creates an object or updates the one that exists; or CREATE, UPDATE or DELETE")
	f.StringVarP(&e.options.Namespace, "namespace", "n", "",
		`the namespace of objects that name none (default: the kubeconfig's, or "default")`)
	f.StringArrayVar((*[]string)(&e.old), "old", nil,
		"without a cluster, a file or folder of the objects as they are stored; may be repeated")
	f.StringVar(&e.namespaceLabels, "namespace-labels", "",
		"without a cluster, the labels of namespaces that the manifest does not define, as in team=shop,tier=prod")
	f.StringVar(&e.options.Resource, "resource", "", "without a cluster, the plural of a custom kind that is irregular")
	f.StringVar(&e.options.User.Username, "as", "", "without a cluster, the user that plugins see")
	f.StringArrayVar(&e.options.User.Groups, "as-group", nil,
		"without a cluster, a group of that user; may be repeated")
}

func (e *explainFlags) request(cmd *cobra.Command) (r *explain.Request, err error) {
	r = &explain.Request{Options: e.options}
	r.Options.Operation, err = explain.ParseOperation(e.operation)
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("namespace-labels") {
		r.Options.NamespaceLabels, err = labels.ConvertSelectorToLabelsMap(e.namespaceLabels)
		if err != nil {
			return nil, fmt.Errorf("--namespace-labels must be like team=shop,tier=prod: %w", err)
		}
	}
	r.Objects, err = e.files.documents(cmd)
	if err == nil && len(e.old) > 0 {
		r.Old, err = e.old.documents(cmd)
	}
	return r, err
}

// usesKubeconfig reports whether the kubeconfig says who the user is, and not a token for a gateway.
func usesKubeconfig(t *target) bool {
	direct := t.namesGateway() // This takes in the environment.
	hasToken := t.dataDir+t.tokenFile+os.Getenv("USHER_TOKEN") != ""
	return !direct || !hasToken && (t.cluster.named() || t.caFile == "")
}

// explainFromFiles calls the plugins of a config file or folder from this process.
func explainFromFiles(cmd *cobra.Command, config string, request *explain.Request) (*explain.List, error) {
	// The files may be meant for a cluster, so they may select on a namespace's labels, and ask the authorizer.
	files := registry.NewFiles(config, routing.NewCompiler(true), quietLog(cmd))
	files.Overrides = new(routing.Overrides)
	plugins, err := files.Load()
	if err != nil {
		return nil, err
	}
	if len(plugins) == 0 {
		return nil, fmt.Errorf("%s: holds no plugin, so everything would be allowed", config)
	}
	request.Options.User.Username = cmp.Or(request.Options.User.Username, admin.LocalUser)
	pool := upstream.NewPool(upstream.Config{})
	defer pool.Close()
	dispatcher := dispatch.New(pool, quietLog(cmd))
	defer dispatcher.Close()
	table := routing.NewTable(routing.Environment{Overrides: files.Overrides}, plugins)
	for _, o := range files.Overrides.All() {
		if state := o.State(table, "", time.Now()); state.Reason != api.ReasonInForce {
			warn(cmd, fmt.Sprintf("the override %s has no effect: %s", o.Name, state.Message))
		}
	}
	local := explain.Local{Dispatcher: dispatcher, Table: table}
	return local.Explain(cmd.Context(), request)
}

// explainAtGateway leaves all to a running gateway.
func explainAtGateway(cmd *cobra.Command, t *target, request *explain.Request) (*explain.List, error) {
	gateway, err := t.admin(cmd)
	if err != nil {
		return nil, err
	}
	return request.Send(cmd.Context(), gateway)
}

// explainInCluster sends the dry runs from this process, so that any kind of credential will do.
func explainInCluster(cmd *cobra.Command, t *target, request *explain.Request) (*explain.List, error) {
	client, err := t.cluster.connect()
	if err != nil {
		return nil, fmt.Errorf("%w; without a cluster, name the plugins with --config or --data-dir", err)
	}
	request.Options.OnlyNamespace = request.Options.Namespace != ""
	request.Options.Namespace = cmp.Or(request.Options.Namespace, t.cluster.namespace())

	cluster := explain.Cluster{Config: client.Config()}
	if gateway, err := t.admin(cmd); err != nil {
		cluster.Gateway = unreachableGateway{err}
	} else {
		cluster.Gateway = explain.Remote{Client: gateway}
	}
	return cluster.Explain(cmd.Context(), request)
}

// unreachableGateway lets the verdicts stand without the gateway, and has each say why it is missing.
type unreachableGateway struct{ err error }

func (u unreachableGateway) Accounts(context.Context, explain.Inquiry) (*explain.Report, error) {
	return nil, u.err
}
