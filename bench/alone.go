package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/admin/sample"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// lab holds the processes of one measurement that needs no apiserver.
type lab struct {
	bench   *bench
	client  *http.Client
	running []*rig.Process
	err     error // An error from the setup. alternate returns it.
}

func (b *bench) alone(ctx context.Context) error {
	for _, m := range []struct {
		name    string
		measure func(*lab, context.Context, string) error
	}{
		{"1 validator, against a proxy", (*lab).againstProxies},
		{"1,000 plugins, 999 of them for other kinds, against 1", manyPlugins(func(i int) func(*api.Spec) {
			return plugintest.Kinds(api.GroupVersionKind{Group: "x.test", Version: "v1", Kind: fmt.Sprint("Kind", i)})
		})},
		{"1,000 plugins, 999 of them for other Pods, against 1", manyPlugins(func(i int) func(*api.Spec) {
			return plugintest.Labelled("app", fmt.Sprint("other-", i))
		})},
		{"A 1 MB Pod against 100 kB, 2 mutators", (*lab).largePods},
		{"Converting 10,000 objects against 1,000", (*lab).longLists},
		{"200 concurrent reviews", (*lab).concurrent},
	} {
		if !b.only.MatchString(m.name) {
			continue
		}
		roots := x509.NewCertPool()
		roots.AddCert(b.plugins.ca.Certificate())
		l := &lab{bench: b, client: &http.Client{Transport: newTransport(roots, 200)}}
		err := m.measure(l, ctx, m.name)
		l.client.CloseIdleConnections()
		for _, p := range l.running {
			p.Stop(syscall.SIGINT)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func newTransport(roots *x509.CertPool, connections int) *http.Transport {
	return &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: connections,
		WriteBufferSize:     16 << 10,
	}
}

func (l *lab) alternate(ctx context.Context, name string, work load, sides ...*side) error {
	if l.err != nil {
		return l.err
	}
	return l.bench.alternate(ctx, name, work, sides...)
}

// usher starts a gateway with these plugins, and returns the side that posts a review to it.
func (l *lab) usher(name, path string, review []byte, check func([]byte) bool, plugins ...*api.AdmissionPlugin) *side {
	dir := l.bench.dir
	config, err := json.Marshal(plugins)
	own := filepath.Join(dir, fmt.Sprintf("plugins-%d.json", len(l.running)))
	err = errors.Join(err, os.WriteFile(own, config, 0o600))
	if err != nil {
		l.err = err
		return nil
	}
	u, err := rig.StartUsher(l.bench.usher, dir, nil, "--config", own, "--data-dir", filepath.Join(dir, "data"),
		"--tls-cert", filepath.Join(dir, "tls.crt"), "--tls-key", filepath.Join(dir, "tls.key"))
	if err != nil {
		l.err = err
		return nil
	}
	l.running = append(l.running, u.Process)
	return &side{
		name: name, gateways: []*rig.Process{u.Process}, metrics: u.MetricsURL,
		do: l.post(u.WebhookURL+path, review, check),
	}
}

func (l *lab) post(url string, review []byte, check func([]byte) bool) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"?timeout=30s", bytes.NewReader(review))
		if err != nil {
			return err
		}
		response, err := l.client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && !check(answer) {
			err = fmt.Errorf("a wrong answer: %.300s", answer)
		}
		return err
	}
}

func (l *lab) review(size int) []byte {
	pod, err := json.Marshal(podOf(size))
	request, sampleErr := sample.FromManifest(nil, pod, sample.Options{Namespace: metav1.NamespaceDefault})
	if err := errors.Join(err, sampleErr); err != nil {
		l.err = err
		return nil
	}
	return bytes.Join(request.For("v1", "bench", request.Object.Raw, false), nil)
}

func allowed(answer []byte) bool { return gjson.GetBytes(answer, "response.allowed").Bool() }

// patched checks that an answer has a patch with this number of operations.
func patched(operations int64) func([]byte) bool {
	return func(answer []byte) bool {
		ops, err := base64.StdEncoding.DecodeString(gjson.GetBytes(answer, "response.patch").Str)
		return err == nil && gjson.GetBytes(ops, "#").Int() == operations
	}
}

var busy = load{clients: 16, requests: 6000}

func (l *lab) againstProxies(ctx context.Context, name string) error {
	review := l.review(podBytes)
	gateway := l.usher("usher", "/validate", review, allowed, l.bench.plugins.plugin(api.Validating, "v", allow))
	proxy, nginx := l.proxy("ReverseProxy", l.startProxy, review), l.proxy("nginx", l.startNginx, review)
	if err := l.alternate(ctx, name, busy, proxy, nginx, gateway); err != nil {
		return err
	}
	l.bench.report.add("usher with 1 validator, against httputil.ReverseProxy", proxy, gateway, throughputColumn)
	l.bench.report.add("nginx, against httputil.ReverseProxy", proxy, nginx, throughputColumn)
	return nil
}

func manyPlugins(elsewhere func(i int) func(*api.Spec)) func(*lab, context.Context, string) error {
	return func(l *lab, ctx context.Context, name string) error {
		review := l.review(podBytes)
		plugins := []*api.AdmissionPlugin{l.bench.plugins.plugin(api.Validating, "v", allow)}
		one := l.usher("one", "/validate", review, allowed, plugins...)
		deny := func([]byte) string { return `"allowed":false` }
		for i := range 999 {
			other := l.bench.plugins.plugin(api.Validating, fmt.Sprint("other-", i), deny, elsewhere(i))
			plugins = append(plugins, other)
		}
		many := l.usher("many", "/validate", review, allowed, plugins...)
		if err := l.alternate(ctx, name, load{1, 2000}, one, many); err != nil {
			return err
		}
		l.bench.report.add(name, one, many, timeColumn)
		return nil
	}
}

func (l *lab) largePods(ctx context.Context, name string) error {
	plugins := []*api.AdmissionPlugin{
		l.bench.plugins.plugin(api.Mutating, "a", sidecar("a")),
		l.bench.plugins.plugin(api.Mutating, "b", label("b")),
	}
	small := l.usher("100 kB", "/mutate", l.review(100_000), patched(2), plugins...)
	large := l.usher("1 MB", "/mutate", l.review(1_000_000), patched(2), plugins...)
	return l.scaling(ctx, name, load{1, 30}, small, large)
}

func (l *lab) longLists(ctx context.Context, name string) error {
	widgets := plugintest.Kinds(api.GroupVersionKind{Group: "x.test", Version: "v1", Kind: "Widget"})
	converter := l.bench.plugins.plugin(api.Conversion, "c", convert, widgets)
	converter.Spec.AdmissionReviewVersions, converter.Spec.ConversionReviewVersions = nil, []string{"v1"}
	list := func(n int) *side {
		const widget = `{"apiVersion":"x.test/v1","kind":"Widget","metadata":{"name":"w%d"},"spec":{"items":[%s0]}}`
		objects := make([]string, n)
		for i := range objects {
			objects[i] = fmt.Sprintf(widget, i, strings.Repeat(`{"key":"a small value"},`, 38))
		}
		joined := strings.Join(objects, ",")
		review := `{"kind":"ConversionReview","apiVersion":"apiextensions.k8s.io/v1",` +
			`"request":{"uid":"bench","desiredAPIVersion":"x.test/v2","objects":[` + joined + `]}}`
		want := strings.ReplaceAll(joined, "/v1", "/v2")
		converted := func(answer []byte) bool { return bytes.HasSuffix(answer, []byte(want+"]}}")) }
		return l.usher(fmt.Sprint(n), "/convert", []byte(review), converted, converter)
	}
	return l.scaling(ctx, name, load{1, 8}, list(1000), list(10_000))
}

func (l *lab) scaling(ctx context.Context, name string, work load, small, large *side) error {
	if err := l.alternate(ctx, name, work, small, large); err != nil {
		return err
	}
	l.bench.report.add(name, small, large, timeColumn)
	l.bench.report.add(name, small, large, allocatedColumn)
	return nil
}

// concurrent measures memory with 200 clients. The plugins are slow enough that all reviews are under way at once.
func (l *lab) concurrent(ctx context.Context, name string) error {
	for _, w := range l.bench.works() {
		path, check := "/mutate", patched(int64(len(w.marks(""))))
		if w.name == "10 validators" {
			path, check = "/validate", allowed
		} else if w.name != "1 mutator" && w.name != "10 mutators, 2 change the Pod" {
			continue
		}
		s := l.usher("usher", path, l.review(podBytes), check, w.plugins()...)
		if err := l.alternate(ctx, name+", "+w.name, load{200, 1000}, s); err != nil {
			return err
		}
		_, peak := s.gateways[0].Memory()
		row := fmt.Sprintf("| Peak at 200 concurrent reviews, %s | %.0f |", w.name, peak)
		l.bench.report.memory = append(l.bench.report.memory, row)
	}
	return nil
}
