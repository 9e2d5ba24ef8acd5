package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// plugins serves all plugins from one server, with TLS and HTTP/1.1, as behind a Service.
// The plugins use almost no CPU, so that the figures measure their callers.
type plugins struct {
	server  *httptest.Server
	ca      *certs.Authority
	scripts scripts
}

// startPlugins leaves ca.crt, tls.crt and tls.key in dir. Every server of the benchmark uses them.
func startPlugins(ctx context.Context, dir string) (*plugins, error) {
	ca, err := certs.NewAuthority(24 * time.Hour)
	if err != nil {
		return nil, err
	}
	pair, err := ca.Issue(24*time.Hour, "127.0.0.1", "localhost")
	if err != nil {
		return nil, err
	}
	for name, content := range map[string][]byte{"ca.crt": ca.Cert, "tls.crt": pair.Cert, "tls.key": pair.Key} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	p := &plugins{ca: ca}
	p.server, err = serveTLS(ctx, "127.0.0.1:0", pair.Cert, pair.Key, &p.scripts)
	return p, err
}

// serveTLS serves HTTP/1.1 at an address, with a certificate and key in PEM.
func serveTLS(ctx context.Context, address string, cert, key []byte, handler http.Handler) (*httptest.Server, error) {
	certificate, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server := &httptest.Server{
		Listener: listener,
		Config:   &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)},
		TLS:      &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
	}
	server.StartTLS()
	return server, nil
}

// script returns the JSON members that follow the uid in a response.
type script func(review []byte) string

// scripts answers each review with the script for its path.
type scripts struct{ byPath sync.Map }

func (s *scripts) set(path string, answer script) { s.byPath.Store(path, answer) }

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (s *scripts) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	found, _ := s.byPath.Load(r.URL.Path)
	answer, ok := found.(script)
	if _, err := body.ReadFrom(r.Body); err != nil || !ok {
		http.NotFound(w, r)
		return
	}
	head := gjson.GetManyBytes(body.Bytes(), "kind", "apiVersion", "request.uid")
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"kind":%s,"apiVersion":%s,"response":{"uid":%s,%s}}`,
		head[0].Raw, head[1].Raw, head[2].Raw, answer(body.Bytes()))
}

// plugin serves a script. The plugin declares no side effects, as nearly all real ones do.
func (p *plugins) plugin(typ api.Type, name string, s script, edits ...func(*api.Spec)) *api.AdmissionPlugin {
	p.scripts.set("/"+name, s)
	address := regv1.WebhookClientConfig{URL: new(p.server.URL + "/" + name), CABundle: p.ca.Cert}
	return plugintest.Plugin(name, typ, address, append(edits, plugintest.Pure)...)
}

func allow([]byte) string { return `"allowed":true` }

func patch(op string) script {
	encoded := base64.StdEncoding.EncodeToString([]byte("[" + op + "]"))
	members := `"allowed":true,"patchType":"JSONPatch","patch":"` + encoded + `"`
	return func([]byte) string { return members }
}

func label(name string) script {
	return patch(`{"op":"add","path":"/metadata/labels/` + name + `","value":"set"}`)
}

func sidecar(name string) script {
	container := `{"name":"` + name + `","image":"example.invalid/side:1"}`
	return patch(`{"op":"add","path":"/spec/containers/-","value":` + container + `}`)
}

// sometimes runs the script for half of the requests. It goes by the Pod's name, so the client can check.
func sometimes(bit int, s script) script {
	return func(review []byte) string {
		if name := gjson.GetBytes(review, "request.name").Str; name[bit] == '1' {
			return s(review)
		}
		return allow(review)
	}
}

func randomName() string { return fmt.Sprintf("%010b", rand.IntN(1024)) } //nolint:gosec // load, not secrets

func after(wait time.Duration, s script) script {
	return func(review []byte) string {
		time.Sleep(wait)
		return s(review)
	}
}

// convert changes nothing but the version.
func convert(review []byte) string {
	objects := gjson.GetBytes(review, "request.objects").Raw
	converted := strings.ReplaceAll(objects, `"x.test/v1"`, `"x.test/v2"`)
	return `"result":{"status":"Success"},"convertedObjects":` + converted
}

// podOf is a Pod of about that many bytes of JSON, most of them in small fields.
func podOf(size int) *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name:        "web",
			Labels:      map[string]string{"app": "web", "tier": "front"},
			Annotations: map[string]string{"example.com/owner": "shop"},
		},
	}
	const perContainer = 2500
	for i := range size / perContainer {
		c := corev1.Container{
			Name:  fmt.Sprint("c", i),
			Image: "example.invalid/app:1.0",
			Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
				"cpu": resource.MustParse("500m"), "memory": resource.MustParse("256Mi"),
			}},
		}
		for j := range 30 {
			c.Env = append(c.Env, corev1.EnvVar{
				Name: fmt.Sprintf("SETTING_NUMBER_%02d", j), Value: "a value of quite an ordinary length....",
			})
		}
		pod.Spec.Containers = append(pod.Spec.Containers, c)
	}
	return pod
}
