//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// Each request passes three mutating entries, a native webhook, a second round and two validating entries.
func TestOneRequestIsOneStory(t *testing.T) {
	t.Parallel()
	f := newEmptyFleet(t, newCluster(t))
	f.add()
	f.add()
	f.balancer.PickAtRandom(1)
	f.namespace("shop", nil)
	everything := plugintest.Rules(plugintest.Rule("", "v1", "pods", regv1.Create, regv1.Update))
	apart := func(s *api.Spec) { s.Isolate = true }
	again := func(s *api.Spec) { s.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy }
	creation := plugintest.Rules(plugintest.Rule("", "v1", "pods", regv1.Create))
	ok(t, f.SetNative(t.Context(), f.plugins.Mutator("native", plugintest.Label("native", "y"), creation)))
	ok(t, f.SetPlugins(t.Context(),
		f.plugins.Mutator("a-team", plugintest.Label("team", "a"), apart, again, everything),
		f.plugins.Mutator("b-mesh", plugintest.Patch(`[{"op":"add","path":"/spec/containers/0",
			"value":{"name":"mesh-proxy","image":"proxy:1","stdin":false,"resources":{"limits":{"cpu":"0.5"}}}}]`), apart, creation),
		f.plugins.Mutator("c-team", plugintest.Label("team", "c"), apart, creation),
		f.plugins.Validator("guard", plugintest.Deny("bad Pods stay out"), apart, plugintest.Labelled("bad", "y")),
		f.plugins.Validator("other", plugintest.Deny("so say I"), apart, plugintest.Labelled("bad", "y")),
		f.plugins.Validator("pass", plugintest.Allow(), apart, everything),
		f.plugins.Validator("trial", plugintest.Hang(), plugintest.Timeout(30),
			plugintest.Labelled("bad", "y"), func(s *api.Spec) { s.Mode = api.Shadow }),
	))
	replicas, d := f.live(), newDirect(t, f.publishedCA())
	get := func(u *rig.Usher, token, path string) result {
		return d.call("GET", u.AdminURL+path, "", "Authorization", "Bearer "+token)
	}
	// tells waits until both replicas have one whole story for a query, with calls to these plugins.
	tells := func(query, want string) (story gjson.Result) {
		t.Helper()
		for _, u := range replicas {
			eventually(t, func() error {
				list := gjson.Parse(get(u, f.Config.BearerToken, "/v1/requests?namespace=shop&"+query).stdout)
				story = list.Get("items.0")
				var plugins []string
				for _, call := range story.Get("reviews.#.calls|@flatten").Array() {
					if call.Get("turn").Str != "completing" {
						plugins = append(plugins, call.Get("plugin").Str)
					}
				}
				slices.Sort(plugins)
				if list.Get("items.#").Int() != 1 || story.Get("incomplete").Bool() || strings.Join(plugins, " ") != want {
					return fmt.Errorf("%s has calls to %v in: %s", query, plugins, list)
				}
				return nil
			})
		}
		return story
	}
	pods := f.Client.CoreV1().Pods("shop")
	create := func(kind, owner, node string, labels map[string]string) (*corev1.Pod, error) {
		p := pod("", labels)
		p.GenerateName = owner + "-"
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: owner, UID: "1", Controller: new(true)}}
		p.Spec.NodeSelector = map[string]string{"node": node}
		return pods.Create(t.Context(), p, metav1.CreateOptions{})
	}

	// A DaemonSet's Pods come at once, and differ only in their node.
	names := make([]string, 8)
	var all sync.WaitGroup
	for i := range names {
		all.Go(func() {
			created, err := create("DaemonSet", "agent", fmt.Sprint("n", i), nil)
			if err != nil {
				t.Error(err)
			}
			names[i] = created.Name
		})
	}
	all.Wait()
	for _, name := range names {
		story := tells("kind=pod&name="+name, "a-team a-team b-mesh c-team pass")
		contains(t, story.Raw, "added container mesh-proxy", `"overwrote":[{"plugin":"a-team"`, `"overwrote":[{"plugin":"c-team"`)
		stored, err := pods.Get(t.Context(), name, metav1.GetOptions{})
		ok(t, err)
		if story.Get("reviews.3.round").Int() != 2 || stored.Labels["native"] != "y" {
			t.Errorf("no second round, or no native webhook: %s", story)
		}
	}
	_, err := pods.Patch(t.Context(), names[0], types.MergePatchType, []byte(`{"metadata":{"labels":{"team":"me"}}}`), metav1.PatchOptions{})
	ok(t, err)
	tells("q=update+"+names[0], "a-team pass")

	for _, owner := range []string{"web-5d9c7b6f4", "web-api-5d9c7b6f4"} {
		if _, err := create("ReplicaSet", owner, "any", map[string]string{"bad": "y"}); err == nil {
			t.Fatal("a bad Pod was created")
		}
	}
	refusal := tells("kind=deploy&name=web&owned=true", "a-team a-team b-mesh c-team guard other pass trial")
	contains(t, refusal.Raw, `"result":"denied"`, `"outcome":"running"`)
	for _, u := range replicas {
		for _, id := range refusal.Get("reviews.#.id").Array() {
			get(u, f.Config.BearerToken, "/v1/decisions/"+id.Raw).expect(t, 200, `"id":`+id.Raw)
		}
	}
	contains(t, replicas[0].Log()+replicas[1].Log(), `"changed":["/spec/containers/0"]`)

	// A team has the right in its own namespace only.
	for _, command := range []string{
		"create serviceaccount team -n shop",
		"create clusterrole decisions --verb=get --resource=admissionplugins.usher.internal/decisions",
		"create rolebinding team -n shop --clusterrole=decisions --serviceaccount=shop:team",
	} {
		f.kubectl("", strings.Fields(command)...).expect(t, 0)
	}
	team := strings.TrimSpace(f.kubectl("", "create", "token", "team", "-n", "shop").expect(t, 0).stdout)
	_, err = f.tryPod(t.Context(), nil)
	ok(t, err)
	eventually(t, func() error {
		if figures := get(replicas[0], team, "/v1/figures?namespace=shop").stdout; gjson.Get(figures, `plugins.#(name=="guard").denied`).Int() != 2 {
			return fmt.Errorf("two refusals, each through two entries, give: %s", figures)
		}
		return nil
	})
	foreign := gjson.Get(get(replicas[0], f.Config.BearerToken, "/v1/requests?namespace=default").stdout, "items.0.id").Raw
	for _, path := range []string{"/v1/requests", "/v1/decisions", "/v1/figures", "/v1/requests/" + foreign, "/v1/decisions/" + foreign} {
		get(replicas[0], team, path).expect(t, 403)
		get(replicas[0], team, path+"?namespace=default").expect(t, 403)
		if own := get(replicas[0], team, path+"?namespace=shop&namespace=default"); strings.Contains(own.stdout, `"default"`) {
			t.Errorf("%s shows another namespace: %s", path, own.stdout)
		}
	}
	get(replicas[0], team, "/v1/replica/stories/reviews?"+url.Values{"namespace": {"shop"}}.Encode()).expect(t, 403)

	told := f.tool("usher", "", "decisions", "deploy/web", "-n", "shop", "--server", replicas[1].AdminURL,
		"--token-file", write(t, "token", []byte(team)),
	).expect(t, 0, "DENIED (403)", "Mutating, second round", "changed label team, overwriting a-team", "bad Pods stay out")
	if strings.Contains(told.out, "web-api") || strings.Count(told.out, "guard: denied") != 1 {
		t.Errorf("it has another Deployment's Pod, or a denial twice:\n%s", told.out)
	}
}
