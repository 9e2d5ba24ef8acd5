package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
)

// Decode fills in a struct from the document. It names every field that is unknown or of the wrong type, and fills
// in all others.
func (d Document) Decode(into any) field.ErrorList {
	// The decoder stops at its first error, so it is fed one field at a time.
	var errs field.ErrorList
	for key, value := range gjson.ParseBytes(d.JSON).ForEach {
		if key.Str != "spec" || !value.IsObject() {
			errs = append(errs, decode(into, key.Str, "{"+key.Raw+":"+value.Raw+"}")...)
			continue
		}
		for key, value := range value.ForEach {
			errs = append(errs, decode(into, "spec."+key.Str, `{"spec":{`+key.Raw+":"+value.Raw+"}}")...)
		}
	}
	return errs
}

func decode(into any, at, part string) field.ErrorList {
	unknown, err := kjson.UnmarshalStrict([]byte(part), into, kjson.DisallowUnknownFields)
	var errs field.ErrorList
	for _, e := range unknown {
		if e, ok := errors.AsType[kjson.FieldError](e); ok {
			errs = append(errs, field.Forbidden(field.NewPath(e.FieldPath()), "unknown field"))
		}
	}
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		detail := fmt.Sprintf("must be %s, not %s", describe(e.Type), e.Value)
		return append(errs, field.TypeInvalid(field.NewPath(e.Field), field.OmitValueType{}, detail))
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return append(errs, field.Invalid(field.NewPath(at, "caBundle"), field.OmitValueType{}, "must be base64"))
	}
	if e, ok := errors.AsType[*time.ParseError](err); ok {
		return append(errs, field.Invalid(field.NewPath(at), e.Value, "must be a time such as 2027-02-01T00:00:00Z"))
	}
	if err != nil {
		return append(errs, field.Invalid(field.NewPath(at), field.OmitValueType{}, err.Error()))
	}
	return errs
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string (quote it)"
	case reflect.Slice:
		return "a list"
	case reflect.Bool:
		return "true or false"
	case reflect.Struct, reflect.Map:
		return "a mapping"
	default:
		return "a whole number"
	}
}

// Merge joins the errors of decoding with those of validation, leaving out
// what validation says of a field that did not decode.
func Merge(decoding, validation field.ErrorList) field.ErrorList {
	undecoded := map[string]bool{}
	for _, e := range decoding {
		undecoded[e.Field] = true
	}
	errs := slices.Clone(decoding)
	for _, e := range validation {
		if !hasPrefixIn(e.Field, undecoded) {
			errs = append(errs, e)
		}
	}
	return errs
}

func hasPrefixIn(text string, prefixes map[string]bool) bool {
	for length := range len(text) + 1 {
		if prefixes[text[:length]] {
			return true
		}
	}
	return false
}

// Error makes one error, with a line for each bad field that names file, line,
// field and cause. It is nil for an empty list.
func (d Document) Error(errs field.ErrorList) error {
	byLine := map[int][]error{}
	for _, e := range errs {
		line := d.line(e.Field)
		byLine[line] = append(byLine[line], fmt.Errorf("%s:%d: %w", d.File, line, e))
	}
	var sorted []error
	for _, line := range slices.Sorted(maps.Keys(byLine)) {
		sorted = append(sorted, byLine[line]...)
	}
	return errors.Join(sorted...)
}
