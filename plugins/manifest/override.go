package manifest

import (
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
)

// Override decodes and validates the document as a PluginOverride. It names every bad field.
// The override is nil if the document is some other kind of object.
func (d Document) Override() (*api.PluginOverride, field.ErrorList) {
	if errs := d.expect(api.OverrideKind); errs != nil {
		return nil, errs
	}
	override := new(api.PluginOverride)
	errs := d.Decode(override)
	// A template that leaves a list blank must not make the override apply to everybody.
	// kubectl apply sends no such list, and keeps it only in its annotation.
	applied := override.Annotations[corev1.LastAppliedConfigAnnotation]
	for _, list := range []string{"namespaces", "users", "groups"} {
		value := gjson.GetBytes(d.JSON, "spec."+list)
		if !value.Exists() {
			value = gjson.Get(applied, "spec."+list)
		}
		if value.Exists() && value.Type == gjson.Null {
			errs = append(errs, field.Required(field.NewPath("spec", list), "the list may not be empty"))
		}
	}
	return override, Merge(errs, override.Validate())
}
