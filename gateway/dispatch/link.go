package dispatch

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/plugins/api"
)

// recordLink writes into the record what tells this API request from others. The object is as the review left it.
func (r *request) recordLink(object []byte) {
	admission, link := r.admission, &r.record.Link
	link.Position = r.route.Position
	link.Reinvocable = r.route.Entry && slices.ContainsFunc(r.route.Plugins, ifNeeded)

	var identity patch.Identity
	if admission.Operation == admissionv1.Create && !r.route.Entry || admission.Secret() {
		identity = patch.Identify(admission.Object.Raw)
	}
	// An outline would let its reader test guesses at a Secret. And on a bare path, which has one review for each
	// phase, an object's own name nearly always tells enough.
	if !admission.Secret() && (r.route.Entry || identity.GenerateName != "") {
		withStatus := admission.SubResource == "status"
		link.In, identity = patch.NewOutline(admission.Object.Raw, withStatus)
		link.Out = link.In
		if r.changed {
			link.Out, _ = patch.NewOutline(object, withStatus)
		}
	}

	name := admission.Name
	if admission.Operation == admissionv1.Create {
		r.record.Owner = clipName(controller(identity.OwnerReferences))
		if identity.GenerateName != "" {
			name = identity.GenerateName // Only the validators see the name that is made of it.
		}
		if identity.UID != "" && r.record.Phase == api.Validating {
			link.Object = patch.Hash(identity.UID)
		}
	}
	link.Key = r.key(name)
}

// key hashes what all reviews of an API request have in common. The apiserver repeats an update after a conflict.
// That cannot be told from a client's next request, so each attempt has its own key.
func (r *request) key(name string) uint64 {
	admission := r.admission
	resource := admission.Resource
	if admission.RequestResource != nil {
		resource = *admission.RequestResource
	}
	key := patch.Hash(strings.Join([]string{
		r.callerTrace, admission.UserInfo.Username, string(admission.Operation), resource.Group, resource.Resource,
		admission.Namespace, name, patch.Identify(admission.OldObject.Raw).ResourceVersion, admission.SubResource,
	}, "\n"))
	if admission.IsDryRun() {
		return ^key
	}
	return key
}

// controller returns the kind and name of the controller among an object's owners, or "".
func controller(ownerReferences string) string {
	for _, owner := range gjson.Parse(ownerReferences).ForEach {
		if owner.Get("controller").Bool() {
			return owner.Get("kind").Str + "/" + owner.Get("name").Str
		}
	}
	return ""
}
