package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

func TestScansAreAsDescribedAndLeaveNoTrace(t *testing.T) {
	s := plugintest.NewServer(t)
	plugins := toYAML(s.Validator("a", plugintest.Deny("no")), s.Validator("b", plugintest.Raw(500, "")))
	g := start(t, server.Config{Path: write(t, "plugins.yaml", plugins)})
	description, err := openapi3.NewLoader().LoadFromData([]byte(g.do("GET", g.AdminURL+"/openapi.yaml", "").expect(200).body))
	must(t, err)

	const pods = `{"version":"v1","kind":"Pod","name":"pods","namespaced":true}`
	const batch = `{"resource":` + pods + `,"create":["a","b"],"objects":[{"metadata":{"name":"web","namespace":"shop"}}]}`
	for path, c := range map[string]struct{ body, answer string }{
		scan.PlanPath:  {`{"resources":[` + pods + `]}`, `"create":["a","b"]`},
		scan.BatchPath: {batch, `"verdict":"refused"`},
	} {
		answer := g.admin("POST", path+"?namespace=shop", c.body).expect(200, c.answer)
		schema := description.Paths.Find(path).Post.Responses.Status(http.StatusOK).Value.Content.Get("application/json").Schema
		must(t, schema.Value.VisitJSON(answer.Value()))
		g.do("POST", g.AdminURL+path, c.body).expect(401)
		g.admin("POST", path+"?namespace=a/b", c.body).expect(400, "not the name of a namespace")
		g.admin("POST", path, "[").expect(400)
		g.admin("POST", path, strings.Repeat(" ", scan.MaxBytes+1)).expect(413, "8 MiB")
	}
	g.admin("GET", "/v1/decisions", "").expect(200, `"items":[]`)
	if health := g.admin("GET", "/v1/overview", "").expect(200).Get("plugins.#.healthy").Raw; strings.Contains(health, "false") {
		t.Errorf("a scan's failed call counts for the plugins' health: %s", health)
	}
}
