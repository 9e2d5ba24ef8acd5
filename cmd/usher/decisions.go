package main

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/routing"
)

const (
	// These many of the newest requests are shown by default, in a table and as stories.
	defaultRows    = 20
	defaultStories = 5
)

type decisionsOptions struct {
	target        target
	output        format
	query         story.Query
	results       []string
	allNamespaces bool
	watch         bool
}

func decisionsCommand() *cobra.Command {
	var o decisionsOptions
	cmd := &cobra.Command{
		Use:   "decisions [KIND[/NAME]]",
		Short: "Show what the plugins did to recent requests",
		Long: `Show what the plugins did to recent requests, from all replicas, with the newest last.

For one object it tells each request's story: who changed what, who overwrote whom,
who denied and why, and where the time went. For a workload it also finds its Pods,
those that were never created too. It exits with 1 if an object has no request.`,
		Example: `  usher decisions -n shop --result denied --since 1h
  usher decisions deploy/web -n shop
  usher decisions -A --plugin new-policy --outcome denied
  usher decisions pods -A --watch`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd, strings.Join(args, "/")) },
	}
	o.target.flags(cmd)
	o.output.flag(cmd)
	f, q := cmd.Flags(), &o.query
	f.StringVarP(&q.Namespace, "namespace", "n", "", `the namespace (default: the kubeconfig's, or "default")`)
	f.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "all namespaces, and the objects that have none")
	f.StringVar((*string)(&q.Since), "since", "", "only since so long ago, as in 10m, or since an RFC 3339 time")
	f.StringVar((*string)(&q.Until), "until", "", "only until then, in the same form")
	f.StringSliceVar(&o.results, "result", nil, "only allowed, changed, denied or failed ones; or several, with commas")
	f.BoolVar(&q.Slow, "slow", false, fmt.Sprint("only those with a review of ", decision.Slow, " or more"))
	f.StringVar(&q.Plugin, "plugin", "", "only those for which this plugin was called")
	f.StringVar((*string)(&q.Outcome), "outcome", "",
		"only those with a call that ended so, in any mode: changed, denied, failed, failed-open and so on")
	f.StringVar(&q.User, "user", "", "only those of this user")
	f.IntVar(&q.Limit, "limit", 0, fmt.Sprintf("how many to show (default %d, or %d for one object)",
		defaultRows, defaultStories))
	f.BoolVarP(&o.watch, "watch", "w", false, "go on showing new requests; with -o, as one document each")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	cmd.MarkFlagsMutuallyExclusive("watch", "until")
	return cmd
}

func (o *decisionsOptions) run(cmd *cobra.Command, object string) error {
	if err := o.complete(cmd, object); err != nil {
		return err
	}
	gateway, err := o.target.admin(cmd)
	if err != nil {
		return err
	}
	list, err := o.find(cmd, gateway)
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; the ClusterRole usher-console allows it, also through a RoleBinding with -n", err)
	} else if err != nil {
		return err
	}
	warnOfReplicas(cmd, list)
	if o.watch {
		return o.follow(cmd, gateway, list)
	}
	out := cmd.OutOrStdout()
	if err := o.output.print(out, list, func() { o.printText(out, list.Items, true) }); err != nil {
		return err
	}
	switch {
	case len(list.Items) == 0:
		cmd.PrintErrln(o.nothingFound(list))
		o.warnOfUnknownPlugin(cmd, gateway)
	case list.Continue != "" && o.output == "":
		cmd.PrintErrln("There may be older requests, which a higher --limit shows.")
	}
	if len(list.Items) == 0 && o.query.Name != "" {
		return errNo
	}
	return nil
}

// complete checks the arguments, and fills in the query's defaults.
func (o *decisionsOptions) complete(cmd *cobra.Command, object string) error {
	q := &o.query
	kind, name, named := strings.Cut(object, "/")
	if named && (kind == "" || name == "") {
		return fmt.Errorf("%q must be KIND or KIND/NAME, as in deploy/web", object)
	}
	q.Kind, q.Name, q.Owned = kind, name, named
	for _, result := range o.results {
		q.Results = append(q.Results, decision.Result(strings.ToLower(result)))
	}
	switch {
	case cmd.Flags().Changed("limit") && (q.Limit < 1 || q.Limit > maxPages*story.MaxLimit):
		return fmt.Errorf("--limit must be from 1 to %d", maxPages*story.MaxLimit)
	case named:
		q.Limit = cmp.Or(q.Limit, defaultStories)
	default:
		q.Limit = cmp.Or(q.Limit, defaultRows)
	}
	if !o.allNamespaces && q.Namespace == "" {
		q.Namespace = o.target.cluster.namespace()
	}
	return q.Validate()
}

func warnOfReplicas(cmd *cobra.Command, list story.List) {
	for _, replica := range list.Replicas {
		if replica.Error != "" {
			warn(cmd, fmt.Sprintf("the decisions of %s are missing: %s", replica.Name, replica.Error))
		}
	}
}

// warnOfUnknownPlugin only warns, because a plugin's decisions are kept after it is deleted.
func (o *decisionsOptions) warnOfUnknownPlugin(cmd *cobra.Command, gateway *client.Client) {
	if o.query.Plugin == "" {
		return
	}
	var overview admin.Overview
	if _, err := gateway.Do(cmd.Context(), http.MethodGet, "/v1/overview", nil, &overview); err != nil {
		return // A team that reads only its namespace may not list the plugins.
	}
	var names []string
	for _, p := range overview.Plugins {
		names = append(names, p.Name)
	}
	if !slices.Contains(names, o.query.Plugin) {
		warn(cmd, routing.NoSuchPlugin(o.query.Plugin, names))
	}
}

func (o *decisionsOptions) nothingFound(list story.List) string {
	where := ""
	if o.query.Namespace != "" {
		where = fmt.Sprintf(" in the namespace %q", o.query.Namespace)
	}
	ago := func(t time.Time) time.Duration { return list.Now.Sub(t).Round(time.Second) }
	return fmt.Sprintf("No request matches%s. usher has all of the last %v, and the refused, failed and slow ones of "+
		"the last %v. Older ones are in its log.", where, ago(list.Reach.All), ago(list.Reach.Notable))
}
