package cases

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/gateway/admin/explain"
	"github.com/usher-gateway/usher/plugins/manifest"
)

// expectDefinition is an expectation as it is written.
type expectDefinition struct {
	Allowed   *bool           `json:"allowed"`
	DeniedBy  json.RawMessage `json:"deniedBy"`
	Warnings  []string        `json:"warnings"`
	Called    []string        `json:"called"`
	NotCalled []string        `json:"notCalled"`
	Object    json.RawMessage `json:"object"`
	Unchanged *bool           `json:"unchanged"`
	Ignore    []string        `json:"ignore"`
}

// expectation is what must come of a request.
type expectation struct {
	// denials has a part of the message of each plugin that must deny. No other plugin may.
	denials map[string]string
	// warnings are parts of all the warnings. Nil checks none.
	warnings []string
	// called are names, and notCalled are patterns.
	called, notCalled []string
	// object is the final object. It is nil if the case says that it is unchanged, or does not check it.
	object    *source
	unchanged bool
	// ignored are pointers into the final object, with * for one segment.
	ignored []string
	// shared says that the final object's file has another use too, so that recording must leave it alone.
	shared bool
}

var atExpect = field.NewPath("expect")

func (l *loader) readExpectation(
	doc manifest.Document, def expectDefinition, operation explain.Operation,
) (expectation, field.ErrorList) {
	e := expectation{
		warnings: def.Warnings, called: def.Called, notCalled: def.NotCalled,
		unchanged: def.Unchanged != nil, ignored: def.Ignore,
	}
	errs := slices.Concat(def.checkVerdict(), def.checkLists(), def.checkObject(operation))
	for key, value := range gjson.GetBytes(doc.JSON, "expect").ForEach {
		if value.Type == gjson.Null {
			errs = append(errs, field.Required(atExpect.Child(key.Str), "give it a value, or leave it out"))
		}
	}
	if len(errs) > 0 {
		return e, errs
	}
	if def.DeniedBy != nil {
		e.denials, errs = readDenials(gjson.ParseBytes(def.DeniedBy))
	}
	if def.Object != nil {
		object, objectErrs := sourceOf(doc, "expect", "object")
		errs = append(errs, objectErrs...)
		e.object = &object
		l.use(object)
	}
	return e, errs
}

func (d expectDefinition) checkVerdict() field.ErrorList {
	saysMore := d.Warnings != nil || d.Called != nil || d.NotCalled != nil || d.Object != nil || d.Unchanged != nil
	switch {
	case d.Allowed == nil && d.DeniedBy == nil && !saysMore:
		return field.ErrorList{field.Required(atExpect, "say what is expected, such as allowed: true or deniedBy")}
	case d.Allowed != nil && !*d.Allowed && d.DeniedBy == nil:
		return field.ErrorList{invalid(atExpect.Child("allowed"), "for a denial, name the plugins in deniedBy")}
	case d.Allowed != nil && *d.Allowed && d.DeniedBy != nil:
		return field.ErrorList{invalid(atExpect.Child("allowed"), "cannot be true together with deniedBy")}
	}
	return nil
}

func (d expectDefinition) checkLists() (errs field.ErrorList) {
	if d.Called != nil && len(d.Called) == 0 {
		errs = append(errs, invalid(atExpect.Child("called"), `is empty; for no plugin, write notCalled: ["*"]`))
	}
	if d.NotCalled != nil && len(d.NotCalled) == 0 {
		errs = append(errs, invalid(atExpect.Child("notCalled"), "is empty; name a plugin, or leave it out"))
	}
	if i := slices.Index(d.Warnings, ""); i >= 0 {
		errs = append(errs, invalid(atExpect.Child("warnings").Index(i), "is empty, so every warning would fit it"))
	}
	for i, pointer := range d.Ignore {
		if !strings.HasPrefix(pointer, "/") {
			const problem = "must be a JSON pointer, such as /metadata/annotations/stamp"
			errs = append(errs, field.Invalid(atExpect.Child("ignore").Index(i), pointer, problem))
		}
	}
	return errs
}

func (d expectDefinition) checkObject(operation explain.Operation) field.ErrorList {
	at, checksObject := atExpect.Child("object"), d.Object != nil || d.Unchanged != nil
	if d.Unchanged != nil {
		at = atExpect.Child("unchanged")
	}
	switch {
	case !checksObject && d.Ignore != nil:
		return field.ErrorList{field.Forbidden(atExpect.Child("ignore"), "it needs object or unchanged beside it")}
	case !checksObject:
		return nil
	case d.Unchanged != nil && (d.Object != nil || !*d.Unchanged):
		return field.ErrorList{invalid(at, "write either unchanged: true, or the final object")}
	case d.DeniedBy != nil:
		return field.ErrorList{field.Forbidden(at, "a denied request has no final object")}
	case operation == explain.Delete:
		return field.ErrorList{field.Forbidden(at, "a DELETE has no final object")}
	}
	return nil
}

// readDenials takes one name, a list of names, or a mapping from each name to a text.
func readDenials(value gjson.Result) (denials map[string]string, errs field.ErrorList) {
	at := atExpect.Child("deniedBy")
	const wanted = "must be a list of plugins, or a mapping from each plugin to a part of its message"
	denials = map[string]string{}
	for key, item := range value.ForEach {
		switch {
		case value.IsObject() && (item.Type == gjson.String || item.Type == gjson.Null):
			denials[key.Str] = strings.TrimSpace(item.Str) // A block scalar ends in a line break.
		case value.IsObject():
			errs = append(errs, invalid(at.Child(key.Str), "must be a string (quote it)"))
		case item.Type == gjson.String:
			denials[item.Str] = ""
		default:
			return nil, field.ErrorList{invalid(at, wanted)}
		}
	}
	if len(denials)+len(errs) == 0 {
		return nil, field.ErrorList{invalid(at, "names no plugin; for no denial, write allowed: true")}
	}
	return denials, errs
}
