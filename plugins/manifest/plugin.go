package manifest

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
)

// Plugin decodes the document as an AdmissionPlugin, without defaults. It names
// every field that is unknown or of the wrong type, and fills in all others.
// The plugin is nil if the document is some other kind of object.
func (d Document) Plugin() (*api.AdmissionPlugin, field.ErrorList) {
	if errs := d.expect(api.Kind); errs != nil {
		return nil, errs
	}
	plugin := new(api.AdmissionPlugin)
	return plugin, d.Decode(plugin)
}

// expect gives an error unless the document has this kind of usher's.
func (d Document) expect(kind string) field.ErrorList {
	if d.Kind() != kind {
		return field.ErrorList{field.NotSupported(field.NewPath("kind"), d.Kind(), []string{kind})}
	}
	if d.APIVersion() != api.APIVersion {
		supported := []string{api.APIVersion}
		return field.ErrorList{field.NotSupported(field.NewPath("apiVersion"), d.APIVersion(), supported)}
	}
	return nil
}
