package explain

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

func TestOnlyDryRunsAreSent(t *testing.T) {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	defer server.Close()
	a, err := newAPIServer(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		request *rest.Request
		sent    bool
	}{
		"a read":                    {a.rest.Get(), true},
		"a dry run":                 {a.rest.Post().Param("dryRun", "All").Body([]byte("{}")), true},
		"a dry run of a delete":     {a.rest.Delete().Param("dryRun", "All"), true},
		"a create":                  {a.rest.Post().Body([]byte("{}")), false},
		"an update":                 {a.rest.Put().Param("dryRun", ""), false},
		"a patch":                   {a.rest.Verb(http.MethodPatch), false},
		"a delete":                  {a.rest.Delete(), false},
		"a delete with own options": {a.rest.Delete().Param("dryRun", "All").Body([]byte("{}")), false},
	} {
		err := tc.request.AbsPath("/api/v1/pods").Do(t.Context()).Error()
		if sent := arrived.Swap(0) > 0; sent != tc.sent || errors.Is(err, errNoDryRun) == sent {
			t.Errorf("%s: sent is %v, with the error %v", name, sent, err)
		}
	}
}
