//go:build e2e

package e2e

import (
	"bytes"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

const (
	fewPods = 2000
	// plantedEvery is a prime, so that the planted Pods fall on every place in a page.
	plantedEvery = 97
)

var scanPods = flag.Int("scan.pods", fewPods, "how many Pods the large scan has; from 50,000 on it compares peak memory")

// A tenth of the Pods are in the namespace a-tenth, so that a scan of it can be compared with one of all.
func TestScanOfManyPods(t *testing.T) {
	t.Parallel()
	var args []string
	if *scanPods == fewPods {
		args = []string{"--feature-gates", "ListFromCacheSnapshot=false"} // A token then expires at once.
	}
	c := newCluster(t, args...)
	c.namespace("a-tenth", nil)
	c.namespace("rest", nil)
	var all, planted []string
	ok(t, c.StorePods(t.Context(), *scanPods, func(i int) *corev1.Pod {
		p := pod(fmt.Sprintf("web-%06d", i), map[string]string{"app": "web"})
		p.Namespace = map[bool]string{true: "a-tenth", false: "rest"}[i < *scanPods/10]
		all = append(all, p.Name)
		if i%plantedEvery == 0 {
			p.Spec.HostNetwork = true
			planted = append(planted, p.Name)
		}
		return p
	}))
	plugins := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		review, _ := io.ReadAll(r.Body)
		allowed := r.URL.Path == "/planted" && !bytes.Contains(review, []byte(`"hostNetwork":true`))
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%s,"allowed":%t,"status":{"message":"no"}}}`,
			gjson.GetBytes(review, "request.uid").Raw, allowed)
	}))
	t.Cleanup(plugins.Close)
	var config string
	for _, name := range []string{"planted", "everything"} {
		p := plugintest.Plugin(name, api.Validating, regv1.WebhookClientConfig{URL: new(plugins.URL + "/" + name)}, inMode(api.Shadow))
		config += "---\n" + toYAML(t, p)
	}
	configFile := write(t, "plugins.yaml", []byte(config))

	// scan has a new gateway each time. It gives the peak memory of the command and of that.
	scan := func(want []string, objects int, args ...string) (command, gateway float64) {
		t.Helper()
		u := c.startUsher("--config", configFile)
		defer u.Stop(syscall.SIGINT)
		c.publishedCA()
		report, command := c.startScan(append(args, "--rate", "0", "--server", u.AdminURL)...).wait(1)
		var found []string
		for _, group := range report.Groups {
			for _, f := range group.Findings {
				found = append(found, f.Names...)
			}
		}
		if s := report.Summary; !slices.Equal(found, want) || s.Objects != objects || s.Plugins[0].Judged != objects {
			t.Fatalf("%s: %d findings in %d objects, want %d in %d", args, len(found), s.Objects, len(want), objects)
		}
		_, gateway = u.Memory()
		t.Logf("%s: %d of %d Pods in %s, %.0f a second; the command's peak is %.0f MiB, and the gateway's %.0f",
			args[:2], len(found), objects, report.Summary.Duration.Round(time.Millisecond),
			float64(objects)/report.Summary.Duration.Seconds(), command, gateway)
		return command, gateway
	}

	expiring, expired := c.expiringTokens()
	scan(planted, len(all), "--plugin", "planted", "-A", "--kubeconfig", expiring)
	if expired.Load() != 1 {
		t.Errorf("the scan has met %d expired tokens", expired.Load())
	}
	if *scanPods < 50_000 {
		return
	}
	for plugin, want := range map[string][]string{"planted": planted, "everything": all} {
		tenth := slices.DeleteFunc(slices.Clone(want), func(name string) bool { return name >= all[len(all)/10] })
		smallCommand, smallGateway := scan(tenth, len(all)/10, "--plugin", plugin, "-n", "a-tenth")
		command, gateway := scan(want, len(all), "--plugin", plugin, "-A")
		if command > 1.25*smallCommand || gateway > 1.25*smallGateway {
			t.Errorf("%s: ten times the Pods take %.2f times the memory in the command, and %.2f in the gateway",
				plugin, command/smallCommand, gateway/smallGateway)
		}
	}
}

// expiringTokens gives a kubeconfig for a proxy to the apiserver, and the count of the 410s that it has passed on.
// The proxy holds the third page of Pods until etcd is compacted, and the apiserver no longer takes its token.
func (c *cluster) expiringTokens() (kubeconfig string, expired *atomic.Int32) {
	t := c.t
	t.Helper()
	apiserver, err := url.Parse(c.Config.Host)
	ok(t, err)
	proxy := httputil.NewSingleHostReverseProxy(apiserver)
	proxy.Transport, err = rest.TransportFor(c.Config)
	ok(t, err)
	expired = new(atomic.Int32)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.StatusCode == http.StatusGone {
			expired.Add(1)
		}
		return nil
	}
	var pages atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/pods") && pages.Add(1) == 3 {
			if err := c.expire(r.URL.Query().Get("continue")); err != nil {
				t.Error(err)
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	ok(t, err)
	config.Clusters["rig"].Server = server.URL
	config.Clusters["rig"].CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	kubeconfig = write(t, "kubeconfig", nil)
	ok(t, clientcmd.WriteToFile(*config, kubeconfig))
	return kubeconfig, expired
}

func (c *cluster) expire(token string) error {
	ctx := c.t.Context()
	return errors.Join(c.Compact(ctx), rig.Eventually(ctx, func() error {
		time.Sleep(100 * time.Millisecond)
		_, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{Limit: 1, Continue: token})
		if !apierrors.IsResourceExpired(err) {
			return errors.Join(errors.New("the token has not expired"), err)
		}
		return nil
	}))
}
