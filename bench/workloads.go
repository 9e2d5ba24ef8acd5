package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// seed makes the load, and the balancers' choices, the same in every run.
	seed = 1
	// podsPerRevision is the mean number of Pods that a Deployment creates before its template changes.
	podsPerRevision = 10
)

// workloadNamespaces has the labels of the namespaces that the Pods are created in.
var workloadNamespaces = map[string]map[string]string{
	"shop":     {"mesh.test/injection": "on"},
	"payments": {"mesh.test/injection": "on", "balancer.test/gate": "on"},
	"data":     nil,
	"batch":    nil,
	"tools":    nil,
}

// workload is a Deployment, or a series of Jobs with one Pod each.
type workload struct {
	namespace, name string
	// percent is its share of the Pods.
	percent             int
	job                 bool
	labels, annotations map[string]string
	// hasAccount and publicImage say that the Pods have their own ServiceAccount, and an image from outside.
	hasAccount, publicImage bool
	// marks are the labels that the mutators must add, separated by spaces.
	marks string
}

var (
	withAPM     = map[string]string{"apm.test/enabled": "true"}
	withTracing = map[string]string{"tracing.test/inject": "true"}

	storefront = workload{
		namespace: "shop", name: "storefront", percent: 20, labels: withAPM, marks: "apm-config apm-tags mesh",
	}
	workloads = []workload{storefront, {
		namespace: "shop", name: "cart", percent: 12,
		labels: withAPM, annotations: map[string]string{"apm.test/library": "java"},
		marks: "apm-config apm-tags apm-library mesh",
	}, {
		namespace: "shop", name: "search", percent: 10, annotations: withTracing, marks: "mesh tracing autoscaler",
	}, {
		namespace: "shop", name: "cache", percent: 6,
		labels: map[string]string{"mesh.test/inject": "false"}, publicImage: true, marks: "policy",
	}, {
		namespace: "payments", name: "checkout", percent: 12,
		labels: map[string]string{"apm.test/enabled": "true", "balancer.test/target": "true"}, hasAccount: true,
		marks: "apm-config apm-tags gate identity mesh",
	}, {
		namespace: "payments", name: "ledger", percent: 8, annotations: withTracing, hasAccount: true,
		marks: "identity mesh tracing",
	}, {
		namespace: "data", name: "search-indexer", percent: 10, hasAccount: true, marks: "identity autoscaler",
	}, {
		namespace: "tools", name: "dashboard", percent: 7,
	}, {
		namespace: "batch", name: "report", percent: 10, job: true,
		labels: map[string]string{"queue.test/name": "nightly"}, hasAccount: true, marks: "identity queue",
	}, {
		namespace: "tools", name: "migration", percent: 5, job: true, labels: withAPM, publicImage: true,
		marks: "apm-config apm-tags policy",
	}}
)

// pod is a Pod as the workload's ReplicaSet or Job of that revision sends it.
func (w workload) pod(revision uint32) *corev1.Pod {
	hash := fmt.Sprintf("%08x", revision)
	owner := metav1.OwnerReference{
		APIVersion: "apps/v1", Kind: "ReplicaSet", Name: w.name + "-" + hash,
		UID: types.UID(hash + "-0000-4000-8000-000000000000"), Controller: new(true), BlockOwnerDeletion: new(true),
	}
	pod := podOf(podBytes / 2) // The apiserver doubles its size with managedFields.
	pod.Labels = map[string]string{"app": w.name}
	maps.Copy(pod.Labels, w.labels)
	maps.Copy(pod.Annotations, w.annotations)
	if w.job {
		owner.APIVersion, owner.Kind = "batch/v1", "Job"
		pod.Labels[batchv1.JobNameLabel], pod.Labels[batchv1.ControllerUidLabel] = owner.Name, string(owner.UID)
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	} else {
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	}
	pod.Namespace, pod.Name, pod.GenerateName = w.namespace, "", owner.Name+"-"
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	if w.hasAccount {
		pod.Spec.ServiceAccountName = w.name
	}
	registry := "example.invalid"
	if w.publicImage {
		registry = "public.invalid"
	}
	pod.Spec.Containers[0].Image = registry + "/" + w.name + ":" + hash
	return pod
}

// traffic is an endless series of Pods. Every traffic gives the same series.
type traffic struct {
	mu     sync.Mutex
	random *rand.Rand
	// deck has the workloads of the next Pods. Every hundred Pods have the workloads' shares exactly.
	deck      []workload
	revisions map[string]uint32
	// rollingOut says that all Pods come from the storefront's present ReplicaSet.
	rollingOut bool
}

func newTraffic() *traffic {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // load, not secrets
	t := &traffic{random: random, revisions: map[string]uint32{}}
	for _, w := range workloads {
		t.revisions[w.name] = random.Uint32()
	}
	return t
}

// rollOut gives the storefront a new ReplicaSet. From now on, all Pods come from it.
func (t *traffic) rollOut() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rollingOut = true
	t.revisions[storefront.name] = t.random.Uint32()
}

// next returns a Pod, and the marks that it must get.
func (t *traffic) next() (*corev1.Pod, []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := storefront
	if !t.rollingOut {
		w = t.draw()
		if w.job || t.random.IntN(podsPerRevision) == 0 {
			t.revisions[w.name] = t.random.Uint32()
		}
	}
	return w.pod(t.revisions[w.name]), strings.Fields(w.marks)
}

func (t *traffic) draw() workload {
	if len(t.deck) == 0 {
		for _, w := range workloads {
			t.deck = append(t.deck, slices.Repeat([]workload{w}, w.percent)...)
		}
		t.random.Shuffle(len(t.deck), func(i, j int) { t.deck[i], t.deck[j] = t.deck[j], t.deck[i] })
	}
	w := t.deck[0]
	t.deck = t.deck[1:]
	return w
}
