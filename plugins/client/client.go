// Package client registers plugins with a gateway's admin API.
//
// An error that the gateway sent is a *StatusError of
// k8s.io/apimachinery/pkg/api/errors, so IsNotFound, IsInvalid and the like apply.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/usher-gateway/usher/plugins/api"
)

// DefaultServer is the admin port of a gateway on this host.
const DefaultServer = "https://127.0.0.1:8444"

// Client is safe for concurrent use.
type Client struct {
	// Warn, if set, receives each warning that the gateway sends, such as a finding of its check.
	Warn func(text string)

	server, token string
	http          *retryablehttp.Client
}

// New returns a client for the admin port at an https URL. The CA is in PEM;
// with none, the system's roots are trusted.
func New(server, token string, ca []byte) (*Client, error) {
	if !strings.HasPrefix(server, "https://") {
		return nil, fmt.Errorf("the server %q must start with https://, since it is sent a token", server)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != nil {
		config.RootCAs = x509.NewCertPool()
		ok := config.RootCAs.AppendCertsFromPEM(ca)
		if !ok {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	transport := &http.Transport{
		TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute,
	}
	c := ForTransport(server, transport)
	c.token = strings.TrimSpace(token)
	return c, nil
}

// ForTransport returns a client whose transport verifies the gateway and adds the credentials.
func ForTransport(server string, transport http.RoundTripper) *Client {
	return &Client{server: strings.TrimSuffix(server, "/"), http: newHTTPClient(transport)}
}

// newHTTPClient returns a client that retries only after a 429, and follows no redirect.
func newHTTPClient(transport http.RoundTripper) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport:     transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax:     5,
		RetryWaitMin: time.Second,
		RetryWaitMax: time.Second,
		Backoff:      retryablehttp.DefaultBackoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		CheckRetry: func(_ context.Context, response *http.Response, _ error) (bool, error) {
			return response != nil && response.StatusCode == http.StatusTooManyRequests, nil
		},
	}
}

// FromDataDir returns a client for a gateway without a cluster, with the token and CA in its data folder.
func FromDataDir(server, dir string) (*Client, error) {
	token, err := os.ReadFile(filepath.Join(dir, "admin.token"))
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	return New(server, string(token), ca)
}

// Options change a registration. The zero value checks the plugin and stores it.
type Options struct {
	// DryRun validates and checks, and stores nothing.
	DryRun bool
	// SkipCheck is for a plugin that is not up yet.
	SkipCheck bool
}

// Register creates or replaces a plugin, and reports whether it is new. If p
// has a resourceVersion, the stored plugin must still have it. Without a cluster
// the plugin is live when Register returns; in one, see WaitReady.
func (c *Client) Register(
	ctx context.Context, p *api.AdmissionPlugin, options Options,
) (stored *api.AdmissionPlugin, created bool, err error) {
	body, err := json.Marshal(p.Registration())
	if err != nil {
		return nil, false, err
	}
	query := url.Values{
		"dryRun":    {strconv.FormatBool(options.DryRun)},
		"skipCheck": {strconv.FormatBool(options.SkipCheck)},
	}
	code, err := c.Do(ctx, http.MethodPut, pluginPath(p.Name)+"?"+query.Encode(), body, &stored)
	return stored, code == http.StatusCreated, err
}

// Get reads a plugin.
func (c *Client) Get(ctx context.Context, name string) (p *api.AdmissionPlugin, err error) {
	_, err = c.Do(ctx, http.MethodGet, pluginPath(name), nil, &p)
	return p, err
}

// List reads all plugins, including those from files.
func (c *Client) List(ctx context.Context) ([]*api.AdmissionPlugin, error) {
	var list struct {
		Items []*api.AdmissionPlugin `json:"items"`
	}
	_, err := c.Do(ctx, http.MethodGet, "/v1/plugins", nil, &list)
	return list.Items, err
}

// Delete removes a plugin.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.Do(ctx, http.MethodDelete, pluginPath(name), nil, new(metav1.Status))
	return err
}

func pluginPath(name string) string { return "/v1/plugins/" + url.PathEscape(name) }

// Do makes any call of the API, and decodes its answer into result.
func (c *Client) Do(ctx context.Context, method, path string, body []byte, result any) (code int, err error) {
	request, err := retryablehttp.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return 0, unanswered{failed}
	}
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	warnings, _ := utilnet.ParseWarningHeaders(response.Header.Values("Warning"))
	for _, warning := range warnings {
		if c.Warn != nil {
			c.Warn(warning.Text)
		}
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.StatusCode, json.NewDecoder(response.Body).Decode(result)
	}
	failure := new(apierrors.StatusError)
	err = json.NewDecoder(response.Body).Decode(&failure.ErrStatus)
	if err != nil || failure.ErrStatus.Message == "" {
		err = fmt.Errorf("%s answered HTTP %d; is that usher's admin port?", c.server, response.StatusCode)
		return response.StatusCode, err
	}
	return response.StatusCode, failure
}

// unanswered leaves the URL out of an error's text. The cause has the address, or the URL is only a tunnel's name.
type unanswered struct{ err *url.Error }

func (u unanswered) Error() string { return u.err.Err.Error() }
func (u unanswered) Unwrap() error { return u.err }

// ErrNotReady is the error of WaitReady for a plugin that is stored but is not in force.
var ErrNotReady = errors.New("not Ready")

// WaitReady waits until the apiserver's entries route to a plugin that was just
// registered. It polls the plugin with get, and returns it with its status.
func WaitReady(
	ctx context.Context, p *api.AdmissionPlugin, get func(context.Context, string) (*api.AdmissionPlugin, error),
) (*api.AdmissionPlugin, error) {
	why := "usher has not seen it; is there a leader?"
	for {
		ready := meta.FindStatusCondition(p.Status.Conditions, api.Ready)
		if ready != nil && ready.ObservedGeneration >= p.Generation {
			if ready.Status == metav1.ConditionTrue {
				return p, nil
			}
			why = ready.Message
			if ready.Reason != api.ReasonPending {
				return p, fmt.Errorf("plugin %q is %w: %s", p.Name, ErrNotReady, why)
			}
		}
		select {
		case <-ctx.Done():
			return p, fmt.Errorf("plugin %q is %w: %s", p.Name, ErrNotReady, why)
		case <-time.After(100 * time.Millisecond):
		}
		if latest, err := get(ctx, p.Name); err == nil {
			p = latest
		} else if ctx.Err() == nil {
			return p, err
		}
	}
}
