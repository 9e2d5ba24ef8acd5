package sample

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	regv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/mapper"
)

type object = map[string]any

// MadeUp is a request that matches a plugin, made without a user's manifest.
type MadeUp struct {
	// Plain has no labels or annotations but those that the objectSelector asks for; Decorated has both.
	Plain, Decorated *review.Request
	// Valid says that the apiserver could send such an object. For most restMapper usher knows only the name.
	Valid bool
}

// ForPlugin makes up a request for the first of a valid plugin's routes.
func ForPlugin(restMapper mapper.RESTMapper, spec *api.Spec) (MadeUp, error) {
	resource, sub, operations := firstRoute(restMapper, spec)
	request := admissionv1.AdmissionRequest{
		Kind:        metav1.GroupVersionKind(resource.Kind),
		Resource:    metav1.GroupVersionResource(resource.Kind.GroupVersion().WithResource(resource.Name)),
		SubResource: sub,
		Name:        review.ProbeName,
		Operation:   admissionv1.Create,
		UserInfo:    authenticationv1.UserInfo{Username: review.ProbeName},
	}
	if !slices.Contains(operations, regv1.Create) && operations[0] != regv1.OperationAll {
		request.Operation = admissionv1.Operation(operations[0])
	}
	metadata := metav1.ObjectMeta{Name: review.ProbeName, Labels: selected(spec.ObjectSelector)}
	if resource.Namespaced {
		request.Namespace = metav1.NamespaceDefault
		metadata.Namespace = metav1.NamespaceDefault
	}
	fields, valid := body(resource.Kind)
	fields["apiVersion"] = resource.Kind.GroupVersion().String()
	fields["kind"] = resource.Kind.Kind
	build := func() (*review.Request, error) {
		fields["metadata"] = metadata
		raw, err := json.Marshal(fields)
		if err != nil {
			return nil, err
		}
		return dryRun(request, raw, nil)
	}
	plain, err := build()
	if err != nil {
		return MadeUp{}, err
	}
	metadata.Labels["app"] = cmp.Or(metadata.Labels["app"], review.ProbeName)
	metadata.Annotations = map[string]string{api.Group + "/probe": "true"}
	decorated, err := build()
	valid = valid && sub == "" && len(spec.MatchConditions) == 0
	return MadeUp{Plain: plain, Decorated: decorated, Valid: valid}, err
}

// firstRoute returns the resource, subresource and operations of a plugin's first kind or rule.
func firstRoute(restMapper mapper.RESTMapper, spec *api.Spec) (mapper.Mapping, string, []regv1.OperationType) {
	if len(spec.Kinds) > 0 {
		return restMapper.ByKind(schema.GroupVersionKind(spec.Kinds[0])), "", spec.Operations
	}
	rule := spec.Rules[0]
	name, subresource, _ := strings.Cut(strings.TrimSuffix(rule.Resources[0], "/*"), "/")
	has := func(list []string, value string) bool { return list[0] == "*" || slices.Contains(list, value) }
	fits := func(r mapper.Mapping) bool {
		inScope := rule.Scope == regv1.AllScopes || r.Namespaced == (rule.Scope == regv1.NamespacedScope)
		return inScope && has(rule.APIGroups, r.Kind.Group) && has(rule.APIVersions, r.Kind.Version) &&
			has([]string{name}, r.Name)
	}
	pods := restMapper.ByKind(schema.GroupVersionKind{Version: "v1", Kind: "Pod"})
	for _, r := range slices.Concat(mapper.RESTMapper{pods}, restMapper) {
		if fits(r) {
			return r, subresource, rule.Operations
		}
	}
	// The rule names a custom resource that the RESTMapper does not know, so its kind is a guess.
	concrete := func(value, fallback string) string { return strings.Replace(value, "*", fallback, 1) }
	name = concrete(cmp.Or(name, "*"), "probes") // A rule may have an empty name, as in "/status".
	kind := strings.ToUpper(name[:1]) + strings.TrimSuffix(name[1:], "s")
	gvk := schema.GroupVersionKind{
		Group:   concrete(rule.APIGroups[0], api.Group),
		Version: concrete(rule.APIVersions[0], "v1"),
		Kind:    kind,
	}
	guess := mapper.Mapping{Kind: gvk, Name: name, Namespaced: rule.Scope != regv1.ClusterScope}
	return guess, subresource, rule.Operations
}

// selected gives labels that a selector matches.
func selected(selector *metav1.LabelSelector) map[string]string {
	labels := map[string]string{}
	if selector == nil {
		return labels
	}
	for _, e := range selector.MatchExpressions {
		if e.Operator == metav1.LabelSelectorOpIn {
			labels[e.Key] = e.Values[0]
		} else if e.Operator == metav1.LabelSelectorOpExists && labels[e.Key] == "" {
			labels[e.Key] = "true"
		}
	}
	maps.Copy(labels, selector.MatchLabels)
	return labels
}

// body gives the fields of a small object, and whether they make a valid one.
func body(gvk schema.GroupVersionKind) (object, bool) {
	labels := object{"app": review.ProbeName}
	container := object{"name": "app", "image": "example.invalid/app:1.0"}
	pod := object{"containers": []object{container}}
	template := object{"metadata": object{"labels": labels}, "spec": pod}
	switch gvk.GroupKind().String() {
	case "Pod":
		// The apiserver's own admission plugins add these fields before any webhook is called.
		const volume = "kube-api-access-probe"
		container["volumeMounts"] = []object{
			{"name": volume, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
		}
		token := object{"serviceAccountToken": object{"path": "token"}}
		pod["volumes"] = []object{{"name": volume, "projected": object{"sources": []object{token}}}}
		pod["tolerations"] = []object{{
			"key":               "node.kubernetes.io/not-ready",
			"operator":          "Exists",
			"effect":            "NoExecute",
			"tolerationSeconds": 300,
		}}
		pod["serviceAccountName"] = "default"
		return object{"spec": pod}, true
	case "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps":
		return object{"spec": object{"selector": object{"matchLabels": labels}, "template": template}}, true
	case "Job.batch":
		pod["restartPolicy"] = "Never"
		return object{"spec": object{"template": template}}, true
	case "CronJob.batch":
		pod["restartPolicy"] = "Never"
		job := object{"spec": object{"template": template}}
		return object{"spec": object{"schedule": "0 0 * * *", "jobTemplate": job}}, true
	case "ConfigMap", "Secret":
		return object{"data": object{"key": "dmFsdWU="}}, true
	}
	return object{"spec": object{}}, gvk.GroupKind().String() == "Namespace"
}
