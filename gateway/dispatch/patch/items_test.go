package patch_test

import (
	"testing"

	"github.com/usher-gateway/usher/gateway/dispatch/patch"
)

func TestAnItemWithATakenNameIsAnAddition(t *testing.T) {
	before := []byte(`{"containers":[{"name":"proxy","image":"mine"}]}`)
	after := []byte(`{"containers":[{"name":"proxy","image":"injected"},{"name":"proxy","image":"mine"}]}`)
	changes, err := patch.Diff(before, after)
	edits := patch.Edits(before, after, changes, 10)
	if err != nil || len(edits) != 1 || edits[0].Op != "add" || edits[0].Path() != "/containers/0" {
		t.Errorf("%+v, %v", edits, err)
	}
}
