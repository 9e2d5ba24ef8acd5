package routing

import (
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
)

// Override is a PluginOverride that has been validated. It is never modified.
type Override struct {
	Name   string
	Source api.Origin
	Object *api.PluginOverride
	// ValidationErrors are the bad fields. An invalid override is never in force.
	ValidationErrors field.ErrorList
}

// NewOverride is for an override that has been found to have these bad fields.
func NewOverride(object *api.PluginOverride, source api.Origin, invalid field.ErrorList) *Override {
	return &Override{Name: object.Name, Source: source, Object: object, ValidationErrors: invalid}
}

// InForce reports whether the override is valid and has not expired.
func (o *Override) InForce(now time.Time) bool {
	return len(o.ValidationErrors) == 0 && !o.Object.Spec.Expired(now)
}

// Names reports whether the override is valid and is for a plugin. None is for a converter, which has no mode.
func (o *Override) Names(p *Plugin) bool {
	return p.Spec.Type != api.Conversion && o.Matches(p.Name)
}

func (o *Override) coversNamespace(namespace string) bool {
	namespaces := o.Object.Spec.Namespaces
	return len(namespaces) == 0 || namespace != "" && AnyFits(namespaces, namespace)
}

func (o *Override) covers(req *admissionv1.AdmissionRequest) bool {
	spec := &o.Object.Spec
	return o.coversNamespace(req.Namespace) &&
		(len(spec.Users) == 0 || AnyFits(spec.Users, req.UserInfo.Username)) &&
		(len(spec.Groups) == 0 || AnyFits(spec.Groups, req.UserInfo.Groups...))
}

func (o *Override) coversAll() bool {
	spec := &o.Object.Spec
	return len(spec.Namespaces)+len(spec.Users)+len(spec.Groups) == 0
}

// Matches reports whether the override is valid, and a name fits one of its patterns for plugins.
func (o *Override) Matches(name string) bool {
	return len(o.ValidationErrors) == 0 && AnyFits(o.Object.Spec.Plugins, name)
}
