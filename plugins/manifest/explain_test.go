package manifest_test

import (
	"fmt"
	"testing"

	"github.com/usher-gateway/usher/plugins/manifest"
)

func TestErrorsShowNoGoValues(t *testing.T) {
	for text, want := range map[string]string{
		"metadata:\n  name: {{ .Values.name }}": "f: line 1: a key must be a string (a template at line 2? render it first)",
		"? [a]\n: b":                            "f: line 1: a key must be a string",
		"null: a":                               "f: line 1: a key must be a string",
	} {
		if _, err := manifest.Parse("f", []byte(text)); fmt.Sprint(err) != want {
			t.Errorf("%q: %v", text, err)
		}
	}
}
