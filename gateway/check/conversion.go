package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/review"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// conversion has the plugin convert one object to another version that it or the cluster names.
func (t *trial) conversion(ctx context.Context, manifest []byte) error {
	spec := &t.plugin.Spec
	from := t.Catalog.ByKind(schema.GroupVersionKind(spec.Kinds[0])).Kind
	object := review.Object{GVK: from, Raw: review.Blank(from)}
	if manifest != nil {
		from = schema.FromAPIVersionAndKind(gjson.GetBytes(manifest, "apiVersion").Str, gjson.GetBytes(manifest, "kind").Str)
		object = review.Object{GVK: from, Raw: manifest}
	}
	versions := slices.Clone(spec.ToVersions)
	for _, k := range spec.Kinds {
		versions = append(versions, k.Version)
	}
	for _, r := range t.Catalog {
		if r.Kind.GroupKind() == from.GroupKind() {
			versions = append(versions, r.Kind.Version)
		}
	}
	to := from.GroupVersion()
	if i := slices.IndexFunc(versions, func(v string) bool { return v != "*" && v != from.Version }); i >= 0 {
		to.Version = versions[i]
	}
	try := func(version string) *review.Fault {
		p := t.plugin.Object.DeepCopy()
		p.Spec.ConversionReviewVersions = []string{version}
		_, _, fault := t.pool.Convert(ctx, routing.NewCompiler(false).Compile(p, t.plugin.Origin), review.Conversion{Desired: to, Objects: []review.Object{object}})
		return fault
	}
	fault := try(spec.ReviewVersion())
	if t.versions(fault, manifest != nil, try); fault == nil {
		t.Answer = fmt.Sprintf("converted a %s to %s", api.GroupVersionKind(from), to)
	}
	return nil
}
