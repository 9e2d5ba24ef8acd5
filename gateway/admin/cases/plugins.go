package cases

import (
	"errors"
	"slices"
	"strings"

	regv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
	"github.com/usher-gateway/usher/routing/entries"
	"github.com/usher-gateway/usher/routing/registry"
)

var (
	configurationKinds = []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
	// ushersKinds are all of usher's. An Adoption changes no verdict, and an override would make a case depend on
	// the clock, so only the first has an effect.
	ushersKinds = []string{api.Kind, api.AdoptionKind, api.OverrideKind, Kind}
)

// ReadPlugins gives the mutators and validators among the objects: AdmissionPlugins, and the webhooks of webhook
// configurations as if they were adopted. It passes over other objects, unless their kind is a misspelt one of these.
func ReadPlugins(docs []manifest.Document) ([]*routing.Plugin, error) {
	r := &pluginReader{compiler: routing.NewCompiler(true), places: map[string]string{}}
	for _, doc := range docs {
		var errs field.ErrorList
		switch kind := doc.Kind(); {
		case kind == api.Kind:
			errs = r.readPlugin(doc)
		case kind == api.OverrideKind:
			_, errs = doc.Override()
		case slices.Contains(configurationKinds, kind):
			errs = r.readConfiguration(doc)
		case isUshers(doc) && !slices.Contains(ushersKinds, kind):
			errs = append(errs, field.NotSupported(field.NewPath("kind"), kind, ushersKinds))
		case strings.HasPrefix(doc.APIVersion(), regv1.GroupName+"/") && !strings.Contains(kind, "AdmissionPolicy"):
			errs = append(errs, field.NotSupported(field.NewPath("kind"), kind, configurationKinds))
		}
		r.errs = append(r.errs, doc.Error(errs))
	}
	return r.plugins, errors.Join(r.errs...)
}

type pluginReader struct {
	compiler *routing.Compiler
	plugins  []*routing.Plugin
	// places has the position of each name.
	places map[string]string
	errs   []error
}

func (r *pluginReader) readPlugin(doc manifest.Document) field.ErrorList {
	p, errs := registry.Compile(r.compiler, doc, api.FromFile)
	if p != nil && api.HasBadBundle(p.Object.Spec.ClientConfig) {
		// A cluster takes a placeholder there, for a controller to replace.
		errs = slices.DeleteFunc(errs, func(e *field.Error) bool { return e.Field == "spec.clientConfig.caBundle" })
	}
	if len(errs) > 0 {
		return errs
	}
	return r.add(p, doc, field.NewPath("metadata", "name"))
}

func (r *pluginReader) readConfiguration(doc manifest.Document) (errs field.ErrorList) {
	if version := regv1.SchemeGroupVersion.String(); doc.APIVersion() != version {
		return field.ErrorList{field.NotSupported(field.NewPath("apiVersion"), doc.APIVersion(), []string{version})}
	}
	configuration := new(entries.Configuration)
	if errs := doc.Decode(configuration); len(errs) > 0 || entries.IsUshers(configuration) {
		return errs
	}
	for i, p := range adopt.Plugins(r.compiler, configuration, nil) {
		at := field.NewPath("webhooks").Index(i)
		for _, err := range p.ValidationErrors {
			inFile := *err
			inFile.Field = at.String() + strings.TrimPrefix(strings.TrimPrefix(err.Field, "spec"), "metadata")
			errs = append(errs, &inFile)
		}
		errs = append(errs, r.add(p, doc, at.Child("name"))...)
	}
	return errs
}

func (r *pluginReader) add(p *routing.Plugin, doc manifest.Document, name *field.Path) field.ErrorList {
	if first, taken := r.places[p.Name]; taken {
		return field.ErrorList{field.Invalid(name, p.Name, "is already defined at "+first)}
	}
	r.places[p.Name] = doc.Position(name.String())
	if p.Spec.Type != api.Conversion {
		r.plugins = append(r.plugins, p)
	}
	return nil
}
