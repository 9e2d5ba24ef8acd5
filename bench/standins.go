package main

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/usher-gateway/usher/plugins/api"
)

// mutation is what one of the add-ons' mutators does to a Pod.
type mutation struct {
	// mark is a label that the mutator adds too. It leaves a Pod alone that has the label already.
	mark string
	// when is a gjson path. The mutator changes only the Pods in which that path exists.
	when string
	// op is a JSON Patch operation. $APP stands for the Pod's app, and $OWNER for the name of its owner.
	op string
}

// always is a path that exists in every Pod, for a mutator that leaves the choice to its selectors.
const always = "metadata"

// mutations has the mutators that change some of the load's Pods, by path. All other webhooks only allow.
var mutations = map[string]mutation{
	"/apm/mutating/config": {"apm-config", always, addVariable("APM_AGENT", "agent.apm.svc")},
	"/apm/mutating/tags":   {"apm-tags", always, addVariable("APM_TAGS", "service:$APP,version:$OWNER")},
	"/apm/mutating/library": {"apm-library", `metadata.annotations.apm\.test/library`,
		add("/spec/initContainers", `[{"name":"apm","image":"example.invalid/apm:1"}]`)},
	"/balancer/mutating/gate": {"gate", `metadata.labels.balancer\.test/target`,
		add("/spec/readinessGates", `[{"conditionType":"balancer.test/$APP"}]`)},
	"/identity/mutating/token": {"identity", `[spec.serviceAccountName].#(!="default")`,
		addVariable("CLOUD_ROLE", "roles/$APP")},
	"/mesh/mutating/by-namespace": {"mesh", always,
		add("/spec/containers/-", `{"name":"proxy","image":"example.invalid/proxy:1","args":["--workload=$APP"]}`)},
	"/policy/mutating/workloads": {"policy", `spec.containers.#(image%"public.invalid/*")`,
		add("/spec/containers/0/image", `"example.invalid/mirror/$APP:1.0"`)},
	"/queue/mutating/pods": {"queue", `metadata.labels.queue\.test/name`,
		add("/spec/schedulingGates", `[{"name":"queue.test/admission"}]`)},
	"/tracing/mutating/pods": {"tracing", `metadata.annotations.tracing\.test/inject`,
		addVariable("TRACING_RESOURCE", "service=$APP,replicaset=$OWNER")},
	"/vertical-autoscaler/mutating/requests": {"autoscaler", `metadata.ownerReferences.#(name%"search-*")`,
		add("/spec/containers/0/resources/requests/cpu", `"350m"`)},
}

func add(path, value string) string {
	return `{"op":"add","path":"` + path + `","value":` + value + `}`
}

func addVariable(name, value string) string {
	return add("/spec/containers/0/env/-", `{"name":"`+name+`","value":"`+value+`"}`)
}

func (m mutation) answer(review []byte) string {
	pod := gjson.GetBytes(review, "request.object")
	if pod.Get("metadata.labels."+m.mark).Exists() || !pod.Get(m.when).Exists() {
		return allow(review)
	}
	op := strings.ReplaceAll(m.op, "$APP", pod.Get("metadata.labels.app").Str)
	op = strings.ReplaceAll(op, "$OWNER", pod.Get("metadata.ownerReferences.0.name").Str)
	return patch(op + "," + add("/metadata/labels/"+m.mark, `"set"`))(review)
}

// hookPath is where an add-on serves one of its webhooks.
func hookPath(addon string, typ api.Type, hook string) string {
	return "/" + addon + "/" + strings.ToLower(string(typ)) + "/" + hook
}

// standIns answers for all webhooks of the add-ons. Each call about the load's Pods waits, and is counted.
// Other calls, such as those about leases and usher's trial calls, are allowed at once.
func standIns(wait time.Duration, calls *atomic.Int64) *scripts {
	all := new(scripts)
	for _, a := range addons() {
		for typ, hooks := range a.hooks() {
			for _, w := range hooks {
				path, answer := hookPath(a.name, typ, w.Name), script(allow)
				if m, found := mutations[path]; found {
					answer = m.answer
				}
				answer = after(wait, answer)
				all.set(path, func(review []byte) string {
					if _, ofLoad := workloadNamespaces[gjson.GetBytes(review, "request.namespace").Str]; !ofLoad {
						return allow(review)
					}
					calls.Add(1)
					return answer(review)
				})
			}
		}
	}
	return all
}
