package main

import (
	"bufio"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/cluster"
)

// standalone starts a gateway without a cluster, and gives the flags that name it.
func standalone(t *testing.T) string {
	t.Helper()
	const free = "127.0.0.1:0"
	config := server.Config{Path: serveExamples(t), DataDir: t.TempDir(), Listen: free, AdminListen: free, MetricsListen: free}
	s, err := server.Start(t.Context(), config, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Shutdown(context.WithoutCancel(t.Context()), 0) })
	return " --data-dir " + config.DataDir + " --server " + s.AdminURL
}

func TestConsoleKeepsItsSecretOutOfTheBrowsersArguments(t *testing.T) {
	gateway, dir := standalone(t), t.TempDir()
	browser := filepath.Join(dir, "browser")
	if err := os.WriteFile(browser, []byte("#!/bin/sh\necho \"$@\" >$0.tmp && mv $0.tmp $0.args"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("BROWSER", browser)
	t.Setenv("KUBECONFIG", os.DevNull)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	printed, stdout := io.Pipe()
	exited := make(chan int)
	go func() {
		code := run(ctx, strings.Fields("console -n shop"+gateway), nil, stdout, t.Output())
		stdout.Close()
		exited <- code
	}()
	line, _ := bufio.NewReader(printed).ReadString('\n')
	address := regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/#token=(\w{26,})&namespace=shop\n`).FindStringSubmatch(line)
	if address == nil {
		t.Fatalf("it printed %q", line)
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address[1]+"/v1/overview", nil)
	request.Header.Set("Authorization", "Bearer "+address[2])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "pinned-images") {
		t.Errorf("the overview is %s", body)
	}

	var arguments []byte
	for deadline := time.Now().Add(30 * time.Second); arguments == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		arguments, _ = os.ReadFile(browser + ".args")
	}
	file := strings.TrimSpace(string(arguments))
	page, _ := os.ReadFile(file)
	info, err := os.Stat(file)
	if err != nil || info.Mode().Perm() != 0o600 || strings.Contains(file, address[2]) || !strings.Contains(string(page), address[2]) {
		t.Errorf("the browser was given %q: %v, %v", file, info, err)
	}
	interrupt()
	if code := <-exited; code != 0 {
		t.Errorf("exit code %d", code)
	}
	if _, err := os.Stat(file); err == nil {
		t.Error("the file with the secret is left behind")
	}
}

func TestConsoleAndStatusWithoutACluster(t *testing.T) {
	gateway := standalone(t)
	usher(t, "", "status"+gateway, 0, "answers, and runs", "5 in all")
	wrong := " --token-file " + write(t, []byte("wrong"), nil)
	usher(t, "", "status"+gateway+wrong, exitAccess, "admin.token")
	usher(t, "", "console"+gateway+wrong, exitAccess, "admin.token")
	usher(t, "", "console -n a&b"+gateway, exitInput, "--namespace")
	usher(t, "", "console --port 70000"+gateway, exitInput, "--port")
	usher(t, "", "console"+gateway+" --server http://127.0.0.1:1", exitInput, "https://")
	usher(t, "", "console", exitInput, "--data-dir or --server")
}

func TestARefusedReadOfTheCAIsARefusedSignIn(t *testing.T) {
	apiserver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer apiserver.Close()
	client, err := cluster.NewClient(&rest.Config{Host: apiserver.URL})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := publishedCA(t.Context(), client, server.DefaultNamespace); !apierrors.IsUnauthorized(err) {
		t.Errorf("the error is %v", err)
	}
}
