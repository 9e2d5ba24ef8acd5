package registry

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
)

type fileOverride struct {
	override *routing.Override
	position string
}

// readOverride only warns of one that has expired. Otherwise a gateway would fail at its next restart.
func (f *Files) readOverride(doc manifest.Document) (fileOverride, error) {
	object, invalid := doc.Override()
	if len(invalid) > 0 {
		return fileOverride{}, doc.Error(invalid)
	}
	if err := doc.Error(object.Spec.ValidateExpiry(time.Now())); err != nil {
		f.log.Warn("an override has expired, and has no effect", "override", object.Name, "error", err)
	}
	return fileOverride{routing.NewOverride(object, api.FromFile, nil), doc.Position("metadata.name")}, nil
}

// setOverrides puts those of each file into force, in the order of the files' names. If two have the same name,
// it changes nothing.
func (f *Files) setOverrides(byFile map[string][]fileOverride) error {
	var all []*routing.Override
	var errs []error
	positions := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(byFile)) {
		for _, o := range byFile[file] {
			name := o.override.Name
			if first, taken := positions[name]; taken {
				errs = append(errs,
					fmt.Errorf("%s: metadata.name: %q is already defined at %s", o.position, name, first))
			}
			positions[name] = o.position
			all = append(all, o.override)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	f.overrides = byFile
	if f.Overrides != nil {
		f.Overrides.SetFromFiles(all)
	}
	return nil
}
