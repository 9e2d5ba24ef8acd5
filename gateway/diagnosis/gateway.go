package diagnosis

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/usher-gateway/usher/gateway/admin"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/observe/story"
	"github.com/usher-gateway/usher/plugins/client"
)

// gatewayWithin is as long as a probe can take, so a dead gateway does not delay a report.
const gatewayWithin = 4 * time.Second

// Gateway is what only a running gateway knows. Each part has an error if it could not be read.
type Gateway struct {
	Overview    admin.Overview
	OverviewErr error
	// Replicas are those that the gateway has asked for their decisions.
	Replicas    []story.Replica
	ReplicasErr error
}

// AskGateway reads a gateway's admin API.
func AskGateway(ctx context.Context, api *client.Client) *Gateway {
	ctx, cancel := context.WithTimeout(ctx, gatewayWithin)
	defer cancel()
	g := new(Gateway)
	var reading sync.WaitGroup
	reading.Go(func() { _, g.OverviewErr = api.Do(ctx, http.MethodGet, "/v1/overview", nil, &g.Overview) })
	var list story.List
	_, g.ReplicasErr = api.Do(ctx, http.MethodGet, "/v1/requests?limit=1", nil, &list)
	g.Replicas = list.Replicas
	reading.Wait()
	return g
}

// JudgeGateway makes the report for a gateway whose overview was read, without a look at any cluster.
func JudgeGateway(g *Gateway) *Report {
	summary := Finding{Topic: topicPlugins, State: OK, Text: fmt.Sprintf("%d in all", len(g.Overview.Plugins))}
	failing := g.failingPlugins(nil)
	if len(failing) > 0 {
		summary.State = Note
	}
	return newReport("", g.findings(), []Finding{summary}, failing, g.overrides())
}

// gateway is only a note if the gateway cannot be asked: the probe says whether usher works, and the tunnel may be off.
func (o *Observation) gateway() []Finding {
	switch {
	case o.Gateway == nil:
		return nil
	case o.Gateway.OverviewErr == nil:
		return o.Gateway.findings()
	case o.Probe.Reach == cluster.Unreachable:
		return nil // The probe's finding has the cause.
	case o.InstallationErr != nil && apierrors.IsServiceUnavailable(o.Gateway.OverviewErr):
		return []Finding{{topicGateway, Problem, cause(o.Gateway.OverviewErr), "tell the cluster's administrator"}}
	}
	text := "not asked for failing calls and silent replicas: " + cause(o.Gateway.OverviewErr)
	return []Finding{{Topic: topicGateway, State: Note, Text: text}}
}

func (g *Gateway) findings() []Finding {
	replica := g.Overview.Replica
	answers := replica.Name + " answers, and runs " + replica.Version
	findings := []Finding{{Topic: topicGateway, State: OK, Text: answers}}
	for _, job := range replica.Failing {
		f := Finding{topicGateway, Note, replica.Name + " cannot keep up with its " + job, "its log says why"}
		if job == "files" {
			f.State, f.Text = Problem, replica.Name+" has a bad config file, whose last good version holds"
		}
		findings = append(findings, f)
	}
	if g.ReplicasErr != nil {
		text := "not asked for silent replicas: " + cause(g.ReplicasErr)
		return append(findings, Finding{Topic: topicGateway, State: Note, Text: text})
	}
	silent := slices.DeleteFunc(slices.Clone(g.Replicas), func(r story.Replica) bool { return r.Error == "" })
	if len(silent) == 0 && len(g.Replicas) > 1 {
		findings[0].Text += fmt.Sprintf("; it has the decisions of all %d replicas", len(g.Replicas))
	}
	for _, r := range silent {
		findings = append(findings, Finding{topicGateway, Note, "no decisions from " + r.Name + ": " + r.Error,
			"one that has died is forgotten within a minute; else let the replicas reach each other's admin port"})
	}
	return findings
}

// failingPlugins leaves out those whose failure is told already. The gateway may be nil.
func (g *Gateway) failingPlugins(told map[string]bool) []Finding {
	if g == nil {
		return nil
	}
	var findings []Finding
	for _, p := range g.Overview.Plugins {
		if p.Healthy == nil || *p.Healthy || told[p.Name] {
			continue
		}
		f := Finding{topicPlugins, Problem, p.Name + " fails: " + p.Problem, mendPlugin}
		if p.Adopted != nil {
			f.Advice = "mend the add-on; usher decisions --plugin " + p.Name + " shows the calls"
		}
		findings = append(findings, f)
	}
	return findings
}

func cause(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "it has not answered in " + gatewayWithin.String()
	}
	return err.Error()
}
