package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"time"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/certs"
)

// proxy starts a proxy that passes bytes to the plugins without reading them.
// It returns the side that posts a review through that proxy.
func (l *lab) proxy(name string, start func(address string) (*rig.Process, error), review []byte) *side {
	address := rig.FreeAddress()
	process, err := start(address)
	if err != nil {
		l.err = err
		return nil
	}
	l.running = append(l.running, process)
	s := &side{name: name, gateways: []*rig.Process{process}, do: l.post("https://"+address+"/v", review, allowed)}
	l.err = errors.Join(l.err, process.Await(func() error { return s.do(context.Background()) }))
	return s
}

func (l *lab) startProxy(address string) (*rig.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return rig.Run(l.bench.dir, nil, self, "-proxy", l.bench.dir, address, l.bench.plugins.server.URL)
}

// serveProxy is httputil.ReverseProxy, given the connection pool and buffers that it needs to be quick.
func serveProxy(dir, address, target string) error {
	signal.Reset()
	backend, err := url.Parse(target)
	if err != nil {
		return err
	}
	ca, err := certs.CABundle(filepath.Join(dir, "ca.crt"), slog.Default())
	if err != nil {
		return err
	}
	server := &http.Server{Addr: address, ReadTimeout: 10 * time.Second, Handler: &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(backend) },
		Transport:  newTransport(ca.Get().Pool, 256),
		BufferPool: new(buffers),
	}}
	return server.ListenAndServeTLS(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
}

type buffers struct{ pool sync.Pool }

type buffer [32 << 10]byte

func (b *buffers) Get() []byte {
	if used, ok := b.pool.Get().(*buffer); ok {
		return used[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

func (l *lab) startNginx(address string) (*rig.Process, error) {
	nginx, err := rig.Tool("nginx")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(l.bench.dir, "nginx.conf")
	text := fmt.Appendf(nil, `daemon off; worker_processes auto; pid nginx.pid; events {}
http {
	access_log off; client_body_buffer_size 64k; keepalive_requests 1000000;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	upstream plugins { server %s; keepalive 256; keepalive_requests 1000000; }
	server {
		listen %s ssl reuseport; ssl_certificate tls.crt; ssl_certificate_key tls.key; ssl_protocols TLSv1.3;
		location / {
			proxy_pass https://plugins; proxy_http_version 1.1;
			proxy_set_header Connection ""; proxy_ssl_protocols TLSv1.3;
		}
	}
}`, l.bench.plugins.server.Listener.Addr(), address)
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return nil, err
	}
	scratch := filepath.Join(l.bench.dir, "nginx") // nginx changes the owner of its temporary folder.
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, err
	}
	return rig.Run(l.bench.dir, nil, nginx, "-p", scratch, "-c", config, "-e", "stderr")
}
