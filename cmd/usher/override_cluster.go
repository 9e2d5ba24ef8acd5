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
)

// createOverride writes an override with the caller's rights, and waits until usher says that it is in force.
func createOverride(cmd *cobra.Command, t *target, override *routing.Override, timeout time.Duration) error {
	ctx := cmd.Context()
	if t.namesGateway() && t.dataDir != "" {
		return errors.New("a gateway without a cluster takes overrides from its --config; print this one with -o yaml")
	}
	client, err := t.cluster.connect()
	if err != nil {
		return err
	}
	if err := checkOverriddenPlugins(cmd, t, client, override); err != nil {
		return err
	}
	_, err = client.CreateOverride(ctx, override.Object)
	if apierrors.IsNotFound(err) {
		cmd.PrintErrln("error: the CRD of PluginOverride is not installed; apply the chart's crds folder")
		return errNo
	} else if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "pluginoverride/%s created\n", override.Name)
	if timeout == 0 {
		return nil
	}
	ready := awaitOverride(ctx, client, override.Name, timeout)
	if ready.Status != metav1.ConditionTrue {
		fmt.Fprintf(out, "It is not in force: %s.\n", oneLine(ready.Message))
		if ready.Reason == api.ReasonNoPlugin {
			fmt.Fprintln(out, "An adopted webhook that usher cannot reach goes back to native. It comes back only for "+
				"an override of all requests that names all webhooks of its configuration, as in 'NAME.*'.")
		}
		return errNo
	}
	fmt.Fprintf(out, "In force: %s.\nTo end it earlier: kubectl delete pluginoverride %s\n",
		oneLine(ready.Message), override.Name)
	return nil
}

// awaitOverride gives the Ready condition once it is true or will stay false, or the last one at the timeout.
//
// It takes a second at least. That lets the other replicas see the override, and makes the next one the newer.
func awaitOverride(ctx context.Context, client *cluster.Client, name string, timeout time.Duration) metav1.Condition {
	ready := metav1.Condition{Message: "usher has not answered; usher status says why"}
	_ = wait.PollUntilContextTimeout(ctx, time.Second, timeout, false, func(ctx context.Context) (bool, error) {
		stored, err := client.Override(ctx, name)
		if err != nil {
			ready.Message = "its state cannot be read: " + err.Error()
			return apierrors.IsForbidden(err) || apierrors.IsNotFound(err), nil
		}
		if found := meta.FindStatusCondition(stored.Status.Conditions, api.Ready); found != nil {
			ready = *found
		}
		return ready.Reason != "" && ready.Reason != api.ReasonNoPlugin, nil // An adoption may be under way.
	})
	return ready
}

// checkOverriddenPlugins refuses a name that no plugin has. If it cannot read all names it only warns, because a
// break-glass must work even then.
func checkOverriddenPlugins(cmd *cobra.Command, t *target, client *cluster.Client, override *routing.Override) error {
	names, err := storedPluginNames(cmd.Context(), client)
	if len(override.Unmatched(names)) == 0 {
		return nil
	}
	if gateway := askGateway(cmd.Context(), t); gateway.OverviewErr == nil { // It has the plugins of its files too.
		for _, p := range gateway.Overview.Plugins {
			if p.Spec.Type != api.Conversion {
				names = append(names, p.Name)
			}
		}
	}
	unknown := strings.Join(override.Unmatched(names), " or ")
	switch {
	case unknown == "":
	case err != nil:
		warn(cmd, fmt.Sprintf("cannot tell whether a plugin is named %s: %v", unknown, err))
	default:
		cmd.PrintErrf("error: no mutator or validator is named %s; usher plugin list has the names\n", unknown)
		return errNo
	}
	return nil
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
