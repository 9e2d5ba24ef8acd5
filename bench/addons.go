package main

import (
	"fmt"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/routing/entries"
)

// addon is a made-up add-on whose webhooks have the shape of a widely used one's.
// Its mutating and its validating configuration both have the add-on's name, so the names give the order.
type addon struct {
	name                 string
	mutating, validating []entries.Webhook
	// staysNative is true for an add-on that usher does not adopt.
	staysNative bool
}

// addons returns 13 add-ons with 90 webhooks. A Pod for the mesh and the APM agent meets ten mutators,
// and four of them again in the second round.
func addons() []addon {
	return []addon{
		apm(), balancer(), certificates(), constraints(), database(), identity(), ingress(),
		mesh(), monitoring(), policy(), queue(), tracing(), verticalAutoscaler(),
	}
}

func apm() addon {
	a := addon{name: "apm"}
	for _, name := range []string{"config", "tags", "library"} {
		a.mutating = append(a.mutating, hook(name, newPods, objects("apm.test/enabled=true"), ignore, exact, ifNeeded))
	}
	return a
}

func balancer() addon {
	const others = "app.kubernetes.io/name notin (balancer)"
	targets := on("balancer.test", "targets", writes...)
	return addon{
		name: "balancer",
		mutating: []entries.Webhook{
			hook("gate", newPods, namespaces("balancer.test/gate in (on)"), objects(others), ignore),
			hook("server-id", newPods, namespaces("balancer.test/server-id in (on)"), objects(others)),
			hook("services", on("", "services", regv1.Create), objects(others)),
			hook("agent-by-namespace", newPods,
				namespaces("balancer.test/agent in (on)"), objects(others+",balancer.test/agent notin (off)")),
			hook("agent-by-pod", newPods,
				namespaces("!balancer.test/agent"), objects(others+",balancer.test/agent in (on)")),
			hook("targets", targets),
		},
		validating: []entries.Webhook{
			hook("classes", on("balancer.test", "classes", writes...), objects(others)),
			hook("targets", targets),
			hook("ingresses", ingresses),
		},
	}
}

func certificates() addon {
	return addon{
		name:     "certificates",
		mutating: []entries.Webhook{hook("requests", on("certificates.test", "requests", regv1.Create), timeout(30))},
		validating: []entries.Webhook{hook("all", on("certificates.test acme.certificates.test", "*/*", writes...),
			namespaces("certificates.test/unchecked notin (true)"), timeout(30))},
	}
}

// constraints has wildcard rules, so it sees every Pod.
func constraints() addon {
	everything := on("*", "* pods/ephemeralcontainers pods/exec pods/eviction pods/binding "+
		"deployments/scale replicasets/scale statefulsets/scale services/status", writes...)
	elsewhere := outside("constraints")
	unexempt := namespaces("!constraints.test/exempt," + elsewhere)
	return addon{
		name:     "constraints",
		mutating: []entries.Webhook{hook("assign", everything, unexempt, ignore, exact, timeout(1))},
		validating: []entries.Webhook{
			hook("check", everything, unexempt, ignore, exact, timeout(3)),
			hook("exemptions", on("", "namespaces", writes...), namespaces(elsewhere), exact, timeout(3)),
		},
	}
}

func database() addon {
	const resources = "clusters backups poolers"
	return addon{
		name:       "database",
		mutating:   hookEach("database.test", resources, writes),
		validating: hookEach("database.test", resources, writes),
	}
}

func identity() addon {
	noMirrorPods := func(w *entries.Webhook) {
		w.MatchConditions = []regv1.MatchCondition{{
			Name: "no-mirror-pods",
			Expression: "!has(object.metadata.annotations) || " +
				"!('kubernetes.io/config.mirror' in object.metadata.annotations)",
		}}
	}
	return addon{name: "identity", mutating: []entries.Webhook{
		hook("token", newPods, objects("!identity.test/skip"), noMirrorPods, ignore, ifNeeded),
	}}
}

func ingress() addon {
	return addon{name: "ingress", validating: []entries.Webhook{hook("ingresses", ingresses)}}
}

// mesh has four injectors that differ only in their selectors. At most one of them matches a Pod.
func mesh() addon {
	const notOff, unlabelled = "mesh.test/inject notin (false)", "!mesh.test/revision,!mesh.test/injection"
	resources := on("security.mesh.test networking.mesh.test telemetry.mesh.test", "*", writes...)
	return addon{
		name: "mesh",
		mutating: []entries.Webhook{
			hook("revision-by-namespace", newPods,
				namespaces("mesh.test/revision in (stable),!mesh.test/injection"), objects(notOff)),
			hook("revision-by-pod", newPods, namespaces(unlabelled), objects(notOff+",mesh.test/revision in (stable)")),
			hook("by-namespace", newPods, namespaces("mesh.test/injection in (on)"), objects(notOff)),
			hook("by-pod", newPods, namespaces(unlabelled), objects("mesh.test/inject in (true),!mesh.test/revision")),
		},
		validating: []entries.Webhook{
			hook("revision", resources, objects("mesh.test/revision in (stable)"), ignore),
			hook("default", resources, ignore),
		},
	}
}

func monitoring() addon {
	return addon{
		name:       "monitoring",
		mutating:   hookEach("monitoring.test", "rules", writes),
		validating: hookEach("monitoring.test", "rules receivers", writes),
	}
}

// policy is like the policy engines that revert every edit of their configurations, and so cannot be adopted.
func policy() addon {
	workloads := func(w *entries.Webhook) {
		on("", "pods pods/ephemeralcontainers replicationcontrollers", writes...)(w)
		on("apps", "daemonsets deployments replicasets statefulsets", writes...)(w)
		on("batch", "cronjobs jobs", writes...)(w)
	}
	policies := on("policy.test", "policies clusterpolicies", writes...)
	elsewhere := namespaces(outside("kube-system,policy"))
	return addon{
		name: "policy",
		mutating: []entries.Webhook{
			hook("policies", policies, sideEffects, ifNeeded),
			hook("workloads", workloads, elsewhere, sideEffects, ifNeeded),
			hook("heartbeat", on("coordination.k8s.io", "leases", regv1.Update),
				objects("app.kubernetes.io/name=policy"), sideEffects, ifNeeded, ignore),
		},
		validating: []entries.Webhook{
			hook("policies", policies),
			hook("workloads", workloads, elsewhere, sideEffects),
		},
		staysNative: true,
	}
}

// queue has a mutator and a validator for each kind of job that it knows.
func queue() addon {
	elsewhere := namespaces(outside("kube-system,queue"))
	all := func(operations ...regv1.OperationType) (hooks []entries.Webhook) {
		hooks = append(hooks, hookEach("", "pods", operations, elsewhere)...)
		hooks = append(hooks, hookEach("apps", "deployments statefulsets", operations, elsewhere)...)
		hooks = append(hooks, hookEach("batch", "jobs", operations, elsewhere)...)
		hooks = append(hooks, hookEach("queue.test", "queues flavors workloads", operations)...)
		for i := range 14 {
			group, resource := fmt.Sprintf("framework%d.test", i), fmt.Sprintf("framework%djobs", i)
			hooks = append(hooks, hookEach(group, resource, operations, elsewhere)...)
		}
		return hooks
	}
	return addon{
		name:       "queue",
		mutating:   all(regv1.Create),
		validating: append(all(writes...), hook("status", on("queue.test", "workloads/status", regv1.Update))),
	}
}

func tracing() addon {
	const group, resources = "tracing.test", "agents collectors"
	return addon{
		name:     "tracing",
		mutating: append(hookEach(group, resources, writes), hook("pods", newPods, ignore)),
		validating: append(hookEach(group, resources, writes),
			hook("delete-agents", on(group, "agents", regv1.Delete), ignore),
			hook("delete-collectors", on(group, "collectors", regv1.Delete), ignore)),
	}
}

func verticalAutoscaler() addon {
	return addon{name: "vertical-autoscaler", mutating: []entries.Webhook{
		hook("requests", newPods, on("autoscaler.test", "autoscalers", writes...), ignore, timeout(5)),
	}}
}
