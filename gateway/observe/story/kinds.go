package story

import (
	"cmp"
	"strings"

	"github.com/usher-gateway/usher/gateway/observe/decision"
)

// shortNames are kubectl's for the built-in resources.
var shortNames = map[string]string{
	"cj": "cronjobs", "cm": "configmaps", "crd": "customresourcedefinitions", "crds": "customresourcedefinitions",
	"csr": "certificatesigningrequests", "deploy": "deployments", "ds": "daemonsets", "ep": "endpoints", "ev": "events",
	"hpa": "horizontalpodautoscalers", "ing": "ingresses", "ip": "ipaddresses", "limits": "limitranges",
	"netpol": "networkpolicies", "no": "nodes", "ns": "namespaces", "pc": "priorityclasses",
	"pdb": "poddisruptionbudgets", "po": "pods", "pv": "persistentvolumes", "pvc": "persistentvolumeclaims",
	"quota": "resourcequotas", "rc": "replicationcontrollers", "rs": "replicasets", "sa": "serviceaccounts",
	"sc": "storageclasses", "sts": "statefulsets", "svc": "services", "vac": "volumeattributesclasses",
}

// splitKind reads a kind as kubectl's users write it. The name is a kind or a resource, in any case.
func splitKind(kind string) (name, group string) {
	name, group, _ = strings.Cut(kind, ".")
	return cmp.Or(shortNames[strings.ToLower(name)], name), group
}

// isKind reports whether a review is of a kind, or of one of its subresources.
func isKind(kind string, r *decision.Record) bool {
	if kind == "" {
		return true
	}
	name, group := splitKind(kind)
	apiVersion, reviewed, _ := strings.Cut(r.Kind, " ")
	resource, subresource, _ := strings.Cut(r.Resource, "/")
	if !strings.EqualFold(name, reviewed) && !strings.EqualFold(name, resource) && !isPlural(resource, name) {
		return false
	}
	// A subresource's kind can be in another group than the resource.
	reviewedGroup, version, _ := strings.Cut(apiVersion, "/")
	return group == "" || subresource != "" || group == reviewedGroup || group == version+"."+reviewedGroup
}

func isPlural(plural, singular string) bool {
	return strings.HasSuffix(plural, "s") && strings.EqualFold(plural[:len(plural)-1], singular)
}

// controls reports whether a workload is an object's owner, or the owner of that.
func controls(kind, name, owner string) bool {
	workload, _ := splitKind(kind)
	isWorkload := func(kind string) bool { return strings.EqualFold(workload, kind) || isPlural(workload, kind) }
	ownerKind, ownerName, owned := strings.Cut(owner, "/")
	switch {
	case !owned:
		return false
	case ownerKind == "ReplicaSet" && isWorkload("Deployment"):
		return endsIn(ownerName, name, "bcdfghjklmnpqrstvwxz2456789", 5) // the hash of the Pod's template
	case ownerKind == "Job" && isWorkload("CronJob"):
		return endsIn(ownerName, name, "0123456789", 8) // the minute for which it was scheduled
	default:
		return isWorkload(ownerKind) && ownerName == name
	}
}

// endsIn reports whether a name is a prefix, a dash, and at least so many characters of an alphabet.
func endsIn(name, prefix, alphabet string, least int) bool {
	suffix, ok := strings.CutPrefix(name, prefix+"-")
	return ok && len(suffix) >= least && strings.Trim(suffix, alphabet) == ""
}
