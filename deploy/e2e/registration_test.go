//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/plugintest"
	"github.com/usher-gateway/usher/routing/entries"
)

// directReview is the CREATE of a Pod with these labels, to post to usher itself.
func directReview(labels, padding string) string {
	return `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"u","kind":{"version":"v1","kind":"Pod"},` +
		`"resource":{"version":"v1","resource":"pods"},"namespace":"default","operation":"CREATE",` +
		`"object":{"metadata":{"labels":{` + labels + `}},"spec":{"containers":[{"name":"app","image":"app:1","args":["` + padding + `"]}]}}}}`
}

// publishedCA waits for the CA that the leader publishes.
func (c *cluster) publishedCA() (ca string) {
	c.t.Helper()
	eventually(c.t, func() error {
		public, err := c.Client.CoreV1().ConfigMaps(rig.Namespace).Get(c.t.Context(), "usher-ca", metav1.GetOptions{})
		ca = public.Data["ca.crt"]
		return err
	})
	return ca
}

// pathOf waits until a plugin has an entry, and gives the path that the apiserver calls for it.
func (c *cluster) pathOf(plugin string) (path string) {
	c.t.Helper()
	eventually(c.t, func() error {
		configurations, err := c.OwnConfigurations(c.t.Context())
		for _, configuration := range configurations {
			for _, w := range configuration.Webhooks {
				if path = entries.PathOf(w); strings.Contains(path, "/"+plugin+"/") {
					return nil
				}
			}
		}
		return errors.Join(errors.New("no entry names "+plugin), err)
	})
	return path
}

// direct speaks to usher's ports without the apiserver between.
type direct struct {
	*http.Client
	t *testing.T
}

func newDirect(t *testing.T, ca string) direct {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 5000}
	d := direct{&http.Client{Transport: transport, Timeout: rig.RequestTimeout}, t}
	t.Cleanup(d.CloseIdleConnections)
	return d
}

// call gives the HTTP code as a result's code, and 0 for no answer.
func (d direct) call(method, url, body string, header ...string) result {
	request, err := http.NewRequestWithContext(d.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := d.Do(request)
	if err != nil {
		return result{out: err.Error()}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return result{out: fmt.Sprint(response.Header, string(answer)), stdout: string(answer), code: response.StatusCode}
}

func TestRegistrationWithAServiceAccount(t *testing.T) {
	t.Parallel()
	c, s := newCluster(t), plugintest.NewServer(t)
	replicas := []*rig.Usher{c.startUsher()}
	replicas = append(replicas, startUsher(t, nil, "--kubeconfig", c.Kubeconfig, "--advertise-url", replicas[0].WebhookURL))
	for _, command := range []string{
		"create serviceaccount author", "create clusterrole mine --verb=get,create,patch,delete --resource=admissionplugins --resource-name=mine",
		"create clusterrolebinding mine --clusterrole=mine --serviceaccount=default:author",
	} {
		c.kubectl("", strings.Fields(command)...).expect(t, 0)
	}
	token, d := strings.TrimSpace(c.kubectl("", "create", "token", "author").expect(t, 0).stdout), newDirect(t, c.publishedCA())
	as := func(token, method, path, body string, header ...string) result {
		return d.call(method, replicas[1].AdminURL+path, body, append(header, "Authorization", "Bearer "+token)...)
	}
	mine, other := toYAML(t, s.Validator("mine", plugintest.Deny("mine says no"))), toYAML(t, s.Validator("other", plugintest.Deny("no")))
	as("wrong", "PUT", "/v1/plugins/mine", mine).expect(t, 401)
	as(token, "PUT", "/v1/plugins/other", other).expect(t, 403)
	for _, call := range []string{"GET /v1/plugins", "GET /v1/plugins/other", "DELETE /v1/plugins/other", "GET /v1/decisions", "GET /v1/overview", "POST /v1/explain"} {
		method, path, _ := strings.Cut(call, " ")
		as(token, method, path, "").expect(t, 403)
	}
	as(token, "PUT", "/v1/plugins/mine", strings.Replace(mine, "https:", "http:", 1)).expect(t, 422, "https://")
	if calls := s.Drain(); len(calls) > 0 {
		t.Fatalf("dialled for a caller who may not register it: %v", calls)
	}
	as(token, "PUT", "/v1/plugins/mine?dryRun=true", mine).expect(t, 201)
	c.kubectl("", "get", "admissionplugins").expect(t, 0, "No resources")

	created := as(token, "PUT", "/v1/plugins/mine", mine, "If-None-Match", "*").expect(t, 201, `"type":"Ready","status":"True"`, "deadlock")
	for _, replica := range replicas {
		eventually(t, func() error {
			if got := d.call("POST", replica.WebhookURL+c.pathOf("mine"), directReview("", "")); !strings.Contains(got.out, "mine says no") {
				return errors.New(got.out)
			}
			return nil
		})
	}
	ok(t, c.Barrier(t.Context()))
	contains(t, c.verdictOn(), "mine says no")
	etag := fmt.Sprintf(`"g1-%.8s"`, gjson.Get(created.stdout, "metadata.uid").Str)
	as(token, "PUT", "/v1/plugins/mine", mine).expect(t, 200, etag)
	as(token, "PUT", "/v1/plugins/mine", mine, "If-None-Match", "*").expect(t, 412)
	c.kubectl("", "patch", "admissionplugin/mine", "--type=merge", "-p", `{"spec":{"isolate":true}}`).expect(t, 0)
	as(token, "PUT", "/v1/plugins/mine", mine, "If-Match", etag).expect(t, 412)
	as(token, "DELETE", "/v1/plugins/mine", "", "If-Match", etag).expect(t, 412)
	if replaced := as(token, "PUT", "/v1/plugins/mine", mine).expect(t, 200); strings.Contains(replaced.stdout, "isolate") {
		t.Errorf("a PUT kept another writer's field: %s", replaced.stdout)
	}

	// Explain needs the right to do the same for real, and plugins see who asked.
	c.kubectl(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: explain},
		rules: [{apiGroups: [usher.internal], resources: [admissionplugins/explain], verbs: [create]}]}`, "create", "-f", "-").expect(t, 0)
	for _, command := range []string{
		"create clusterrolebinding explain --clusterrole=explain --serviceaccount=default:author",
		"create role pods --verb=get,create --resource=pods", "create rolebinding pods --role=pods --serviceaccount=default:author",
	} {
		c.kubectl("", strings.Fields(command)...).expect(t, 0)
	}
	manifest := toYAML(t, pod("web", nil))
	as(token, "POST", "/v1/explain?namespace=kube-public", manifest).expect(t, 200, `"allowed":false`, "is forbidden")
	as(token, "POST", "/v1/explain?as=admin", manifest).expect(t, 400)
	as(token, "POST", "/v1/explain?resource=pods", "{apiVersion: v1, kind: Secret}").expect(t, 400)
	s.Drain()
	kubeconfig, err := c.KubeconfigFor(token)
	ok(t, err)
	caFile := write(t, "ca.crt", []byte(c.publishedCA()))
	c.tool("usher", manifest, "explain", "-f", "-", "--kubeconfig", kubeconfig, "--server", replicas[0].AdminURL, "--ca-file", caFile).expect(t, 1, "mine says no")
	call := s.Calls("mine")[0]
	if contains(t, call.Get("request.userInfo.username").Str, "system:serviceaccount:default:author"); strings.Contains(fmt.Sprint(call.Header, string(call.Body)), token) {
		t.Error("the plugin was sent the caller's token")
	}
	as(token, "DELETE", "/v1/plugins/mine", "").expect(t, 200)

	// The CLI goes by the kubeconfig: straight to the cluster, or with --server through usher.
	c.tool("usher", mine, "plugin", "register", "-f", "-", "--kubeconfig", kubeconfig).expect(t, 0, "admissionplugin/mine created, Ready", "Warning: deadlock")
	c.tool("usher", other, "plugin", "register", "-f", "-", "--kubeconfig", kubeconfig).expect(t, 3, "forbidden")
	c.tool("usher", strings.Replace(mine, "/mine", "/lost", 1), "plugin", "register", "-f", "-").expect(t, 1, "HTTP 404")
	c.tool("usher", "", "plugin", "list", "--server", replicas[0].AdminURL).expect(t, 0, "mine   Validating   Enforce   Fail     0       True")
	c.tool("usher", "", "plugin", "delete", "mine").expect(t, 0)
	c.tool("usher", "", "plugin", "get", "mine").expect(t, 1, "not found")
}

func TestOnlyOneCreatorWins(t *testing.T) {
	t.Parallel()
	c, s := newCluster(t), plugintest.NewServer(t)
	u, d := c.startUsher(), newDirect(t, c.publishedCA())
	for round := range 5 {
		var creators sync.WaitGroup
		var won atomic.Int32
		name := fmt.Sprint("p", round)
		for i := range 6 {
			body := toYAML(t, s.Validator(name, plugintest.Allow(), plugintest.Timeout(int32(1+i))))
			creators.Go(func() {
				r := d.call("PUT", u.AdminURL+"/v1/plugins/"+name+"?skipCheck", body, "If-None-Match", "*", "Authorization", "Bearer "+c.Config.BearerToken)
				if r.code == 201 {
					won.Add(1)
				} else if r.code != 412 {
					t.Error(r.out)
				}
			})
		}
		if creators.Wait(); won.Load() != 1 {
			t.Errorf("%d created %s", won.Load(), name)
		}
	}
}

func TestKillDuringRegistrationsLosesNone(t *testing.T) {
	t.Parallel()
	dir, s, random := t.TempDir(), plugintest.NewServer(t), rand.New(rand.NewPCG(1, 9))
	acknowledged := map[string]bool{} // true for a PUT, false for a DELETE
	var mu sync.Mutex
	var next atomic.Int32
	for range 8 {
		u := startUsher(t, nil, "--data-dir", dir)
		c, err := client.FromDataDir(u.AdminURL, dir)
		ok(t, err)
		listed, err := c.List(t.Context())
		ok(t, err)
		for name, want := range acknowledged {
			if slices.ContainsFunc(listed, func(p *api.AdmissionPlugin) bool { return p.Name == name }) != want {
				t.Fatalf("%s should exist: %t", name, want)
			}
		}
		var once sync.Once
		flowing := make(chan struct{})
		stop := underLoad(t, 4, func() {
			n := next.Add(1)
			name := fmt.Sprint("p", n)
			_, _, err := c.Register(t.Context(), s.Validator(name, plugintest.Allow()), client.Options{SkipCheck: true})
			if err == nil && n%3 == 0 {
				err = c.Delete(t.Context(), name)
			}
			if _, refused := errors.AsType[*apierrors.StatusError](err); refused {
				t.Error(err)
			} else if err == nil {
				mu.Lock()
				defer mu.Unlock()
				acknowledged[name] = n%3 != 0
				once.Do(func() { close(flowing) })
			}
		})
		select {
		case <-flowing:
		case <-time.After(time.Minute):
			t.Fatal("no registration was acknowledged")
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		u.Kill()
		stop()
	}
	t.Log(len(acknowledged), "acknowledged changes over 8 kills")
}
