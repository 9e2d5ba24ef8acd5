package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/admin/check"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/handover"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
)

// healthWithin keeps a dead gateway from holding up a list.
const healthWithin = 2 * time.Second

// clusterRegistrar writes the custom resources itself, and runs the check from here.
type clusterRegistrar struct {
	client *cluster.Client
	target *target
	cmd    *cobra.Command
}

func (c clusterRegistrar) Register(
	ctx context.Context, p *api.AdmissionPlugin, options client.Options,
) (*api.AdmissionPlugin, bool, error) {
	if adopted := c.adopted(ctx, p.Name); adopted != nil {
		return nil, false, definedByAdoption(adopted)
	}
	p = p.Registration()
	anyRevision := func(string) error { return nil }
	stored, created, err := c.client.Put(ctx, p, anyRevision, true)
	if err != nil {
		return nil, false, err
	}
	plugin := routing.NewCompiler(true).Compile(p, api.FromCluster)
	checker := newChecker(c.cmd, c.client)
	report := check.Report{Warnings: routing.Risks(ctx, checker.Environment, plugin)}
	if !options.SkipCheck {
		report, err = checker.Check(ctx, plugin, nil)
		if err != nil {
			return nil, false, err
		}
	}
	if report.Unreachable { // this host's view of the network need not be the gateway's
		report.Warnings = append(report.Warnings,
			"not checked, since this host "+report.Findings[0]+"; the Healthy condition will give usher's view")
		report.Findings = nil
	}
	for _, warning := range report.Warnings {
		warn(c.cmd, warning)
	}
	if err := report.Err(p.Name); err != nil || options.DryRun {
		return stored, created, err
	}
	return c.client.Put(ctx, p, anyRevision, false)
}

func (c clusterRegistrar) Get(ctx context.Context, name string) (*api.AdmissionPlugin, error) {
	if adopted := c.adopted(ctx, name); adopted != nil {
		c.addHealth(ctx, *adopted)
		return adopted.Object, nil
	}
	return c.client.Get(ctx, name)
}

func (c clusterRegistrar) List(ctx context.Context) ([]*api.AdmissionPlugin, error) {
	all, err := c.client.List(ctx)
	if err != nil {
		return nil, err
	}
	allAdopted := c.allAdopted(ctx)
	c.addHealth(ctx, allAdopted...)
	for _, adopted := range allAdopted {
		all = slices.DeleteFunc(all, func(p *api.AdmissionPlugin) bool { return p.Name == adopted.Object.Name })
		all = append(all, adopted.Object)
	}
	slices.SortFunc(all, func(a, b *api.AdmissionPlugin) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

func (c clusterRegistrar) Delete(ctx context.Context, name string) error {
	err := c.client.Delete(ctx, name, nil, false)
	if !apierrors.IsNotFound(err) {
		return err
	}
	if adopted := c.adopted(ctx, name); adopted != nil {
		return definedByAdoption(adopted)
	}
	return err
}

// allAdopted only warns, since the right to read plugins need not come with that to read webhook configurations.
func (c clusterRegistrar) allAdopted(ctx context.Context) []handover.Plugin {
	all, err := handover.Plugins(ctx, c.client)
	if err != nil {
		warn(c.cmd, "adopted webhooks are left out: "+err.Error())
	}
	return all
}

// addHealth asks the gateway, since only that knows the health of adopted webhooks. Without an answer it stays unknown.
func (c clusterRegistrar) addHealth(ctx context.Context, adopted ...handover.Plugin) {
	if len(adopted) == 0 {
		return
	}
	gateway, err := c.target.gateway()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, healthWithin)
	defer cancel()
	live, _ := gateway.client().List(ctx)
	health := map[string]*metav1.Condition{}
	for _, p := range live {
		health[p.Name] = meta.FindStatusCondition(p.Status.Conditions, api.Healthy)
	}
	for _, p := range adopted {
		if condition := health[p.Object.Name]; condition != nil {
			meta.SetStatusCondition(&p.Object.Status.Conditions, *condition)
		}
	}
}

// adopted gives the adopted webhook with a plugin's name, or nil. It has precedence over a custom resource.
func (c clusterRegistrar) adopted(ctx context.Context, name string) *handover.Plugin {
	if !adopt.MayBePluginName(name) {
		return nil
	}
	for _, p := range c.allAdopted(ctx) {
		if p.Object.Name == name {
			return &p
		}
	}
	return nil
}

func definedByAdoption(p *handover.Plugin) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict,
		Message: fmt.Sprintf("plugin %q is %s; %s", p.Object.Name, p.Origin, p.Origin.Advice()),
	}}
}
