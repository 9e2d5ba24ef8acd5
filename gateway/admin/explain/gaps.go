package explain

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch/defaults"
	"github.com/usher-gateway/usher/routing"
)

// gaps finds what only a cluster could check, for one object and the plugins that it concerns.
type gaps struct {
	explanation *Explanation
	table       *routing.Table
	request     *admissionv1.AdmissionRequest
	// old is nil if the user gave none.
	object, old *unstructured.Unstructured
	namespaces  namespaces
}

// note adds a note for each gap. It also counts the plugins that the object does not concern.
func (g gaps) note(ctx context.Context, operation Operation) {
	e := g.explanation
	var matched, converted, authorizing, selecting []string
	for _, p := range admitting(g.table) {
		reason := skipReason(ctx, g.table, g.request, p)
		direct, _ := g.table.All(p.Spec.Type).Attributes(g.request).Match(ctx, p)
		switch {
		case reason == "" && direct == routing.SkipRules:
			converted = append(converted, p.Name)
			continue
		case direct == routing.SkipRules:
			e.OtherPlugins++
			continue
		case reason == "" || g.called(p):
			matched = append(matched, p.Name)
		}
		if p.UsesAuthorizer && g.called(p) {
			authorizing = append(authorizing, p.Name)
		}
		if (reason == "" || reason == routing.SkipNamespace) && g.lacksLabelsFor(p) {
			selecting = append(selecting, p.Name)
		}
	}
	e.Unconverted = converted
	if len(converted) > 0 {
		e.note("Not called: %s. The apiserver would convert this %s to another version for them, and usher cannot.",
			listNames(converted), g.object.GetKind())
	}
	if len(authorizing) > 0 {
		e.note("Not checked: the matchConditions of %s that ask the authorizer. They were taken as true.",
			listNames(authorizing))
	}
	if len(selecting) > 0 {
		e.note("Not checked: the labels of the namespace %s, which decide about %s. It was taken to have none. "+
			"Give its labels, or put the Namespace into the manifest.", g.request.Namespace, listNames(selecting))
	}
	if len(matched) > 0 {
		earlier := len(e.Notes)
		g.noteDefaults(listNames(matched))
		e.Unapplied = slices.Clone(e.Notes[earlier:])
		g.noteOld()
	}
	if operation == Apply && g.object.GetName() == "" {
		e.note("kubectl apply refuses a generateName. kubectl create takes it.")
	}
	g.noteAPIServer()
}

func (g gaps) called(p *routing.Plugin) bool {
	for _, phase := range g.explanation.Phases {
		for _, call := range phase.Calls {
			if call.Plugin == p.Name {
				return true
			}
		}
	}
	return false
}

func (g gaps) lacksLabelsFor(p *routing.Plugin) bool {
	if g.object.GetNamespace() == "" || g.namespaces.knows(g.object.GetNamespace()) {
		return false
	}
	_, terms := p.Terms()
	return slices.ContainsFunc(terms.UnsortedList(), func(t string) bool { return strings.HasPrefix(t, "namespace ") })
}

// usualDefaults are fields that the apiserver fills in and plugins often read, for kinds whose defaults usher lacks.
var usualDefaults = map[string][]string{
	"Service":                             {"spec.type", "spec.sessionAffinity", "spec.internalTrafficPolicy"},
	"PersistentVolumeClaim":               {"spec.volumeMode", "spec.storageClassName"},
	"PersistentVolume":                    {"spec.volumeMode", "spec.persistentVolumeReclaimPolicy"},
	"HorizontalPodAutoscaler.autoscaling": {"spec.minReplicas"},
	"NetworkPolicy.networking.k8s.io":     {"spec.policyTypes"},
	"StorageClass.storage.k8s.io":         {"reclaimPolicy", "volumeBindingMode"},
}

// withoutDefaults are kinds that have none, or get them from package sample.
var withoutDefaults = []string{
	"ConfigMap", "Secret", "ServiceAccount", "Ingress.networking.k8s.io", "PodDisruptionBudget.policy",
	"Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io",
}

func (g gaps) noteDefaults(plugins string) {
	e, gvk := g.explanation, g.object.GroupVersionKind()
	missing := slices.DeleteFunc(slices.Clone(usualDefaults[gvk.GroupKind().String()]), func(path string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(g.object.Object, strings.Split(path, ".")...)
		return found
	})
	switch {
	case defaults.Reproduces(defaults.AssumedMinor, schema.GroupVersionResource(g.request.Resource)):
	case slices.Contains(withoutDefaults, gvk.GroupKind().String()):
	case len(missing) > 0:
		e.note("Not applied: the defaults of this %s. In a cluster it has %s when it comes to %s.",
			gvk.Kind, listNames(missing), plugins)
	default:
		e.note("Not applied: any defaults of this %s, which a cluster fills in before it calls %s.", gvk.Kind, plugins)
	}
}

func (g gaps) noteOld() {
	switch {
	case g.request.Operation != admissionv1.Update:
	case g.old == nil:
		g.explanation.note("No old object was given, so the plugins saw an update that changes nothing.")
	case g.old.GetUID() != "":
		g.explanation.note("The manifest was taken as the whole new object. " +
			"kubectl apply would also keep the fields that others have set in the old one.")
	}
}

// builtinAdmission names the apiserver's own admission plugins that matter most for a kind.
var builtinAdmission = map[string]string{
	"Pod":                   "Pod Security, ServiceAccount, LimitRanger, priority, quotas",
	"PersistentVolumeClaim": "DefaultStorageClass, LimitRanger, quotas",
	"Service":               "quotas",
}

func (g gaps) noteAPIServer() {
	gvk := g.object.GroupVersionKind()
	admission := "admission policies"
	if names := builtinAdmission[gvk.GroupKind().String()]; names != "" {
		admission = names + ", " + admission
	}
	switch {
	case g.request.Operation == admissionv1.Delete:
		g.explanation.note("Not checked: whether this %s exists, your rights, and admission policies.", gvk.Kind)
	case builtin().Recognizes(gvk):
		g.explanation.note("Not checked: the apiserver's validation of this %s's values, your rights, "+
			"and its built-in admission (%s).", gvk.Kind, admission)
	default:
		g.explanation.note("Not checked: whether the cluster has the kind %s, its schema, your rights, and %s. "+
			"Its resource was taken to be %s.", gvk.Kind, admission, g.request.Resource.Resource)
	}
}
