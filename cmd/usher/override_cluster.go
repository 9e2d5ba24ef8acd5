package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
	"github.com/usher-gateway/usher/routing/entries"
)

// createOverride writes an override with the caller's rights, and waits until usher says that it is in force.
func createOverride(cmd *cobra.Command, t *target, override *routing.Override, timeout time.Duration) error {
	ctx := cmd.Context()
	byFlag := t.server+t.tokenFile+t.caFile != ""
	switch {
	case t.namesGateway() && t.dataDir != "":
		return errors.New("a gateway without a cluster takes overrides from its --config; print this one with -o yaml")
	case byFlag && !t.cluster.named():
		return errors.New("an override is written to a cluster, and not to --server; name it with --context too")
	}
	client, err := t.cluster.connect()
	if err != nil {
		return err
	}
	if err := checkOverriddenPlugins(cmd, t, client, override); err != nil {
		return err
	}
	warnOfUnknownNamespaces(cmd, client, override.Object.Spec.Namespaces)
	_, err = client.CreateOverride(ctx, override.Object)
	if apierrors.IsNotFound(err) {
		cmd.PrintErrln("error: the CRD of PluginOverride is not installed; apply the chart's crds folder")
		return errNo
	} else if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "pluginoverride/%s created at %s\n", override.Name, client.Config().Host)
	defer fmt.Fprintln(out, "To end it: kubectl delete pluginoverride", override.Name)
	if timeout == 0 {
		return nil
	}
	ready := awaitOverride(ctx, client, override, timeout)
	switch ready.Status {
	case metav1.ConditionTrue:
		fmt.Fprintf(out, "In force: %s.\n", oneLine(ready.Message))
		return nil
	case metav1.ConditionUnknown:
		fmt.Fprintf(out, "It may be in force, now or later: %s.\n", oneLine(ready.Message))
		return errUnknown
	case metav1.ConditionFalse:
	}
	fmt.Fprintf(out, "It is not in force, but can take effect later: %s.\n", oneLine(ready.Message))
	if ready.Reason == api.ReasonNoPlugin {
		fmt.Fprintln(out, "An adopted webhook that usher cannot reach goes back to native. It comes back only for "+
			"an override of all requests that names all webhooks of its configuration, as in 'NAME.*'.")
	}
	return errNo
}

// awaitOverride gives the Ready condition once it is true or will stay false, or the last one at the timeout.
//
// It takes a second at least. That lets the other replicas see the override, and makes the next one the newer.
func awaitOverride(
	ctx context.Context, client *cluster.Client, override *routing.Override, timeout time.Duration,
) metav1.Condition {
	unknown := func(why string) metav1.Condition {
		return metav1.Condition{Status: metav1.ConditionUnknown, Message: why}
	}
	ready := unknown("usher has not answered yet; usher status says more")
	_ = wait.PollUntilContextTimeout(ctx, time.Second, timeout, false, func(ctx context.Context) (bool, error) {
		stored, err := client.Override(ctx, override.Name)
		if err != nil {
			if ctx.Err() == nil {
				ready = unknown("its state cannot be read: " + err.Error())
			}
			return apierrors.IsForbidden(err) || apierrors.IsNotFound(err), nil
		}
		if found := meta.FindStatusCondition(stored.Status.Conditions, api.Ready); found != nil {
			ready = *found
		}
		if ready.Status == metav1.ConditionTrue && switching(ctx, client, override) {
			ready = unknown("the apiserver still calls a webhook directly too; kubectl get adoptions says more")
		}
		return ready.Reason != "" && ready.Reason != api.ReasonNoPlugin, nil // An adoption may be under way.
	})
	return ready
}

// switching reports whether one of the override's webhooks has a twin, and is not parked yet.
func switching(ctx context.Context, client *cluster.Client, override *routing.Override) bool {
	pairs, _ := client.Pairs(ctx) // Without the right to them, the override's own condition has to do.
	return slices.ContainsFunc(pairs, func(pair entries.Pair) bool {
		parks := entries.Parks(pair.Original)
		return pair.Current() && slices.ContainsFunc(pair.Original.Webhooks, func(w entries.Webhook) bool {
			return parks[w.Name] == "" && override.Matches(adopt.PluginName(pair.Original, w.Name))
		})
	})
}

// checkOverriddenPlugins refuses a name that no plugin has. If it cannot read all names it only warns, because a
// break-glass must work even then.
func checkOverriddenPlugins(cmd *cobra.Command, t *target, client *cluster.Client, override *routing.Override) error {
	patterns := override.Object.Spec.Plugins
	names, err := storedPluginNames(cmd.Context(), client)
	if len(routing.Unmatched(patterns, names)) == 0 {
		return nil
	}
	if gateway := askGateway(cmd.Context(), t); gateway.OverviewErr == nil { // It has the plugins of its files too.
		for _, p := range gateway.Overview.Plugins {
			if p.Spec.Type != api.Conversion {
				names = append(names, p.Name)
			}
		}
	}
	unknown := routing.Unmatched(patterns, names)
	switch {
	case len(unknown) == 0:
	case err != nil:
		warn(cmd, fmt.Sprintf("cannot tell whether a plugin is named %s: %v", strings.Join(unknown, " or "), err))
	default:
		cmd.PrintErrln("error:", routing.NoSuchPlugin(unknown[0], names))
		return errNo
	}
	return nil
}

// warnOfUnknownNamespaces only warns, because an override may come before its namespace.
func warnOfUnknownNamespaces(cmd *cobra.Command, client *cluster.Client, patterns []string) {
	for _, name := range patterns {
		if strings.Contains(name, "*") {
			continue
		}
		_, err := client.Kubernetes.CoreV1().Namespaces().Get(cmd.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			warn(cmd, fmt.Sprintf("there is no namespace %q", name))
		}
	}
}

// storedPluginNames includes the webhooks that have an Adoption but are native at present, as a dead one is.
func storedPluginNames(ctx context.Context, client *cluster.Client) (names []string, err error) {
	plugins, pluginsErr := client.List(ctx)
	for _, p := range plugins {
		if p.Spec.Type != api.Conversion {
			names = append(names, p.Name)
		}
	}
	adoptions, adoptionsErr := client.Adoptions(ctx)
	pairs, pairsErr := client.Pairs(ctx)
	for _, pair := range pairs {
		adopts := func(a *api.Adoption) bool { return a.Name == pair.Name }
		if pair.Original == nil || !slices.ContainsFunc(adoptions, adopts) {
			continue
		}
		for _, w := range pair.Original.Webhooks {
			names = append(names, adopt.PluginName(pair.Original, w.Name))
		}
	}
	return names, errors.Join(pluginsErr, cluster.Ignore(adoptionsErr, apierrors.IsNotFound), pairsErr)
}
