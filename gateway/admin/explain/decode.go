package explain

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"
)

// decode decodes an object as the apiserver does, and returns an error for each unknown field. If a value has the
// wrong type or form, its error names the field in the manifest's words.
func decode(object []byte, blank func() runtime.Object) (unknown []error, err error) {
	unknown, err = kjson.UnmarshalStrict(object, blank())
	if err == nil {
		return unknown, nil
	}
	try := func(text string) error { return kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), blank()) }
	return nil, locate(gjson.ParseBytes(object), nil, try)
}

// locate finds the value that does not decode, by trying each part on its own. The decoder's own error does not say
// which key or item it means. try decodes an object that has nothing but the given text at the path.
func locate(value gjson.Result, path *field.Path, try func(string) error) error {
	if value.IsObject() && try("{}") == nil || value.IsArray() && try("[]") == nil {
		for key, part := range value.ForEach {
			before, after, at := "{"+key.Raw+":", "}", path.Child(key.Str)
			if value.IsArray() {
				before, after, at = "[", "]", path.Index(int(key.Num))
			}
			tryPart := func(text string) error { return try(before + text + after) }
			if tryPart(part.Raw) != nil {
				return locate(part, at, tryPart)
			}
		}
	}
	return badValue{path, describe(try(value.Raw), value)}
}

// badValue is a value of the wrong type or form.
type badValue struct {
	path  *field.Path
	cause string
}

func (b badValue) Error() string { return fmt.Sprintf("%s: %s", b.path, b.cause) }

// describe words a decoder's error without the names of Go's types.
func describe(err error, value gjson.Result) string {
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return "must be base64"
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return "must be a time like 2026-12-31T09:00:00Z"
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("must be %s, not %s", wanted(mismatch.Type), given(value))
	}
	return fmt.Sprint(err)
}

func wanted(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.String, t == reflect.TypeFor[[]byte]():
		return "a string"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Struct, t.Kind() == reflect.Map:
		return "a mapping"
	case t.Kind() == reflect.Float64:
		return "a number"
	default:
		return fmt.Sprintf("a whole number of at most %d bits", t.Size()*8)
	}
}

func given(value gjson.Result) string {
	switch {
	case value.IsObject():
		return "a mapping"
	case value.IsArray():
		return "a list"
	case value.Type == gjson.String:
		return "a string"
	case value.Type == gjson.Number:
		return "the number " + value.Raw
	default:
		return value.Raw
	}
}
