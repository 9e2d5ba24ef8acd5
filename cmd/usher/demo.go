package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/sjson"
	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/admin/sample"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/gateway/dispatch/patch"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/plugins/examples"
	"github.com/usher-gateway/usher/plugins/manifest"
)

func demoCommand() *cobra.Command {
	var console bool
	var options consoleOptions
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a gateway and the example plugins, and send them reviews",
		Long: "Run a gateway and the example plugins on free loopback ports, and send them reviews. " +
			"It needs no cluster.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			dir, err := os.MkdirTemp("", "usher-demo")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			plugins := httptest.NewServer(examples.Handler())
			defer plugins.Close()
			d, err := startDemo(cmd, dir, plugins.URL)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, d.stop()) }()
			if err := d.tour(); err != nil || !console {
				return err
			}
			return d.keepUp(options)
		},
	}
	cmd.Flags().BoolVar(&console, "console", false, "then stay up with live traffic, and open the console")
	cmd.Flags().BoolVar(&options.noBrowser, "no-browser", false, "with --console, only print its address")
	return cmd
}

// demo is a real gateway, and a client that plays the apiserver.
type demo struct {
	cmd     *cobra.Command
	gateway *server.Server
	dir     string
	client  *http.Client
}

func startDemo(cmd *cobra.Command, dir, pluginsURL string) (*demo, error) {
	config, err := examples.Files.ReadFile("plugins.yaml")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "plugins.yaml")
	config = bytes.ReplaceAll(config, []byte("http://"+examples.Address), []byte(pluginsURL))
	config = fmt.Appendf(config, demoOverride, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return nil, err
	}
	const free = "127.0.0.1:0"
	d := &demo{cmd: cmd, dir: dir}
	d.gateway, err = server.Start(cmd.Context(), server.Config{
		Version: version(), Path: path, DataDir: dir, Listen: free, AdminListen: free, MetricsListen: free,
	}, quietLog(cmd))
	if err != nil {
		return nil, err
	}
	ca, err := certs.CABundle(filepath.Join(dir, server.CAFile), slog.Default())
	if err != nil {
		return nil, errors.Join(err, d.gateway.Shutdown(cmd.Context(), 0))
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: ca.Get().Pool}
	d.client = &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	return d, nil
}

func (d *demo) stop() error {
	d.client.CloseIdleConnections()
	return d.gateway.Shutdown(context.WithoutCancel(d.cmd.Context()), 0)
}

func (d *demo) tour() error {
	d.cmd.Printf("usher is at %s, with the five plugins of plugins/examples behind it.\n", d.gateway.WebhookURL)

	d.cmd.Println("\n1. POST /mutate with a Pod. Two mutators change it, and one patch comes back:")
	response, err := d.admit("/mutate", demoObject("pod.yaml"), sample.Options{})
	if err != nil {
		return err
	}
	var changes patch.Changes
	if err := json.Unmarshal(response.Patch, &changes); err != nil {
		return fmt.Errorf("no patch came back: %w", err)
	}
	printChanges(d.cmd.OutOrStdout(), changes)

	d.cmd.Println("\n2. POST /validate with a careless Pod. Two validators deny it, in one Status:")
	response, err = d.admit("/validate", demoObject("bad-pod.yaml"), sample.Options{})
	if err != nil {
		return err
	}
	if response.Allowed {
		return errors.New("the Pod was allowed")
	}
	d.cmd.Printf("    %d %s: %s\n", response.Result.Code, response.Result.Reason, indent(response.Result.Message))

	d.cmd.Println("\n3. POST /convert with a Backup, from example.com/v1 to v2:")
	backup := demoObject("backup.yaml")
	converted, err := d.convert(backup)
	if err != nil {
		return err
	}
	d.cmd.Printf("    %s\n -> %s\n", backup, converted)

	d.cmd.Println("\n4. The careless Pod again, in a namespace that a PluginOverride lets through for an hour:")
	response, err = d.admit("/validate", excusedPod(), sample.Options{})
	if err != nil {
		return err
	}
	if !response.Allowed {
		return errors.New("the Pod was refused")
	}
	for _, warning := range response.Warnings {
		d.cmd.Println("    Warning:", warning)
	}
	return nil
}

// demoOverride lacks its time of expiry.
const demoOverride = `---
apiVersion: usher.internal/v1alpha1
kind: PluginOverride
metadata: {name: legacy-migration}
spec: {plugins: [no-privilege, pinned-images], namespaces: [legacy], mode: Warn, expires: %q, reason: a migration}
`

func excusedPod() []byte {
	pod, _ := sjson.SetBytes(demoObject("bad-pod.yaml"), "metadata.namespace", "legacy") // The path is valid.
	return pod
}

// demoObject gives one of the samples that are built into the binary, as JSON.
func demoObject(name string) []byte {
	data, err := examples.Files.ReadFile("samples/" + name)
	docs, parseErr := manifest.Parse(name, data)
	if err := errors.Join(err, parseErr); err != nil {
		panic(err)
	}
	return docs[0].JSON
}

func (d *demo) admit(path string, object []byte, options sample.Options) (*admissionv1.AdmissionResponse, error) {
	request, err := sample.FromManifest(nil, object, options)
	if err != nil {
		return nil, err
	}
	request.DryRun = nil
	var answer admissionv1.AdmissionReview
	err = d.post(path, request.For("v1", uuid.NewUUID(), request.Object.Raw, false), &answer)
	return answer.Response, err
}

func (d *demo) convert(object []byte) ([]byte, error) {
	conversion := review.Conversion{
		Envelope: review.Envelope{Kind: review.ConversionKind, Version: "v1", UID: uuid.NewUUID()},
		Desired:  schema.GroupVersion{Group: "example.com", Version: "v2"},
		Objects:  []review.Object{{Raw: object}},
	}
	var answer apiextensionsv1.ConversionReview
	if err := d.post("/convert", conversion.Request(), &answer); err != nil {
		return nil, err
	}
	if len(answer.Response.ConvertedObjects) != 1 {
		return nil, errors.New(answer.Response.Result.Message)
	}
	return answer.Response.ConvertedObjects[0].Raw, nil
}

func (d *demo) post(path string, body [][]byte, answer any) error {
	reader := bytes.NewReader(bytes.Join(body, nil))
	request, err := http.NewRequestWithContext(d.cmd.Context(), http.MethodPost, d.gateway.WebhookURL+path, reader)
	if err != nil {
		return err
	}
	response, err := d.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, strings.ToLower(response.Status))
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
