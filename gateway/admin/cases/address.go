package cases

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	regv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

// address is one --address: where the plugins of a name, or of a pattern, are served for the test.
type address struct {
	pattern string
	url     *url.URL
}

// parseAddresses reads NAME=URL. Each name must fit a plugin.
func parseAddresses(given []string, plugins []*routing.Plugin) ([]address, error) {
	var addresses []address
	names := routing.Names(plugins)
	for _, text := range given {
		pattern, raw, _ := strings.Cut(text, "=")
		target, err := url.Parse(raw)
		switch {
		case err != nil || !strings.Contains(raw, "://"):
			// The URL is not quoted back, since it may hold a password.
			return nil, errors.New("--address must be NAME=URL, such as my-plugin=http://127.0.0.1:8080")
		case !routing.AnyFits([]string{pattern}, names...):
			return nil, errors.New("--address: " + routing.NoSuchPlugin(pattern, names))
		case slices.ContainsFunc(addresses, func(a address) bool { return a.pattern == pattern }):
			return nil, fmt.Errorf("--address %s: is given twice", pattern)
		}
		addresses = append(addresses, address{pattern, target})
	}
	return addresses, nil
}

// addressOf gives the address with the longest pattern that fits, so a name wins over *. It is nil if none fits.
func addressOf(p *routing.Plugin, addresses []address) *address {
	var best *address
	for _, a := range addresses {
		if a.pattern == p.Name {
			return &a
		}
		if routing.Fits(a.pattern, p.Name) && (best == nil || len(a.pattern) >= len(best.pattern)) {
			best = &a
		}
	}
	return best
}

// clientConfig leads a plugin to the address. A URL without a path gets the plugin's own.
func (a address) clientConfig(p *routing.Plugin) (regv1.WebhookClientConfig, error) {
	own, _ := p.Spec.Address()
	target := *a.url
	switch {
	case target.Scheme == "unix" && !strings.Contains(target.Path, ":"):
		target.Path += ":" + own.Path
	case target.Path == "":
		target.Path = own.Path
	}
	moved := p.Object.DeepCopy()
	moved.Spec.ClientConfig = regv1.WebhookClientConfig{URL: new(target.String())}
	for _, err := range moved.Validate(api.FromFile) {
		if strings.HasPrefix(err.Field, "spec.clientConfig") {
			return regv1.WebhookClientConfig{}, fmt.Errorf("--address %s: the URL %s", a.pattern, err.Detail)
		}
	}
	return moved.Spec.ClientConfig, nil
}

// onThisHost reports whether an address is sure to lead to this host, without a question to DNS.
func onThisHost(spec *api.Spec) bool {
	target, _ := spec.Address() // That of a socket has the host localhost.
	ip, _ := netip.ParseAddr(target.Hostname())
	return ip.IsLoopback() || target.Hostname() == "localhost"
}

// underTest gives a plugin as the cases call it. Its answer counts whatever its mode, and no failure is ignored.
// The address may be nil. A CA replaces the plugin's own.
func underTest(p *routing.Plugin, a *address, ca []byte) (*routing.Plugin, error) {
	tested := *p
	tested.ValidationErrors = nil // ReadPlugins lets none pass but that of a placeholder for the CA.
	tested.Spec.Mode = api.Enforce
	tested.Spec.FailurePolicy = regv1.Fail
	if a != nil {
		config, err := a.clientConfig(p)
		if err != nil {
			return nil, err
		}
		tested.Spec.ClientConfig = config
		tested.Location = tested.Spec.Location()
	}
	if len(ca) == 0 && !api.HasBadBundle(p.Spec.ClientConfig) {
		ca = p.Spec.ClientConfig.CABundle
	}
	tested.Spec.ClientConfig.CABundle = ca
	return &tested, nil
}
