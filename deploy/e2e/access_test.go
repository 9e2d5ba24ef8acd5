//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/certs"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// The tunnel is tested on the node, because the apiserver's proxy refuses endpoints on loopback.
func TestAccess(t *testing.T) {
	t.Parallel()
	users, err := certs.NewAuthority(time.Hour)
	ok(t, err)
	c := newCluster(t, "--client-ca-file", write(t, "users.crt", users.Cert))
	c.leaseOf("pruned", time.Hour)
	first := c.startUsher()
	c.publishedCA()
	t.Run("client certificates", func(t *testing.T) { callWithCertificates(&cluster{c.ControlPlane, t}, first, users) })
	t.Run("peers", func(t *testing.T) { findPeers(&cluster{c.ControlPlane, t}, first) })
}

func callWithCertificates(c *cluster, u *rig.Usher, users *certs.Authority) {
	t := c.t
	as := func(ca *certs.Authority, group, stdin string, args ...string) result {
		t.Helper()
		user, err := rig.CertificateUser(ca, "bo", group)
		ok(t, err)
		kubeconfig, err := c.KubeconfigAs(user)
		ok(t, err)
		caFile := write(t, "ca.crt", []byte(c.publishedCA()))
		return c.tool("usher", stdin, append(args, "--kubeconfig", kubeconfig, "--server", u.AdminURL, "--ca-file", caFile)...)
	}
	guard := plugintest.NewServer(t).Validator("guard", plugintest.Allow())
	c.behindUsher(guard)
	c.kubectl("", "create", "clusterrole", "reader", "--verb=list", "--resource=admissionplugins").expect(t, 0)
	c.kubectl("", "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--group=platform").expect(t, 0)
	as(users, "platform", "", "plugin", "list").expect(t, 0, "guard")
	as(users, "platform", "", "plugin", "get", "guard").expect(t, 3, "the verb get")
	as(users, "other", "", "plugin", "list").expect(t, 3, "the verb list")
	as(users, "system:masters", toYAML(t, guard), "plugin", "register", "-f", "-").expect(t, 3, "cannot use a client certificate")
	as(users, "system:masters", "", "plugin", "delete", "guard").expect(t, 3, "cannot use a client certificate")
	as(c.CA, "system:masters", "", "plugin", "list").expect(t, 3, "the client certificate is refused", "unknown authority")

	d := newDirect(t, c.publishedCA())
	c.kubectl("", "create", "serviceaccount", "nobody").expect(t, 0)
	token := strings.TrimSpace(c.kubectl("", "create", "token", "nobody").expect(t, 0).stdout)
	for range 2 { // A refusal is not remembered as a right.
		d.call("GET", u.AdminURL+"/v1/replica/health", "", "Authorization", "Bearer "+token).expect(t, 403, "admissionplugins/replica")
	}
	c.behindUsher() // The plugin's server ends with this step.
}

func findPeers(c *cluster, first *rig.Usher) {
	t := c.t
	d := newDirect(t, c.publishedCA())
	// asks waits until a replica has the answers of so many, and has failed to reach the named ones.
	asks := func(u *rig.Usher, answering int, silent ...string) {
		t.Helper()
		eventually(t, func() error {
			body := d.call("GET", u.AdminURL+"/v1/requests", "", "Authorization", "Bearer "+c.Config.BearerToken).stdout
			replicas := gjson.Get(body, "replicas").Array()
			var failed []string
			for _, r := range replicas {
				if r.Get("error").Exists() {
					failed = append(failed, r.Get("name").Str)
				}
			}
			if len(replicas) != answering+len(silent) || !slices.Equal(failed, silent) {
				return fmt.Errorf("the replicas are %v", replicas)
			}
			return nil
		})
	}
	leases := func() string { return c.kubectl("", "get", "leases", "-n", rig.Namespace).expect(t, 0).stdout }

	c.leaseOf("stale", time.Minute)
	second := c.startUsher("--admin-listen", "127.0.0.2:0")
	c.leaseOf("dead", 0)
	asks(first, 2, "dead")
	asks(second, 2, "dead")
	c.tool("usher", "", "status", "--server", second.AdminURL).expect(t, 0, "no decisions from dead", "connection refused")
	eventually(t, func() error {
		if strings.Contains(leases(), "pruned") {
			return errors.New("an old Lease is still there")
		}
		return nil
	})
	c.kubectl("", "delete", "lease/dead", "lease/stale", "-n", rig.Namespace).expect(t, 0)
	stopped := time.Now()
	second.Stop(syscall.SIGINT)
	if left := leases(); strings.Count(left, "usher-replica-") != 1 {
		t.Errorf("a replica has left its Lease:\n%s", left)
	}
	asks(first, 1)
	body := d.call("GET", first.AdminURL+"/v1/requests", "", "Authorization", "Bearer "+c.Config.BearerToken).stdout
	if reach := gjson.Get(body, "reach.notable").Time(); reach.Before(stopped) {
		t.Errorf("usher claims to have all since %s, although a replica took its decisions with it at %s", reach, stopped)
	}

	// This replica has the rights of a release without peers, as far as they matter here.
	for _, command := range []string{
		"create serviceaccount old",
		"create clusterrole old --verb=get,list,watch --resource=admissionplugins,namespaces,services,secrets," +
			"mutatingwebhookconfigurations,validatingwebhookconfigurations",
		"create clusterrolebinding old --clusterrole=old --serviceaccount=default:old",
	} {
		c.kubectl("", strings.Fields(command)...).expect(t, 0)
	}
	kubeconfig, err := c.KubeconfigFor(strings.TrimSpace(c.kubectl("", "create", "token", "old").expect(t, 0).stdout))
	ok(t, err)
	old := c.startUsher("--kubeconfig", kubeconfig)
	asks(old, 1, "any other replica")
	d.call("GET", old.MetricsURL+"/readyz", "").expect(t, 200)
	contains(t, old.Log(), "cannot write its Lease")
}

// leaseOf writes the Lease of a replica at an address where nothing listens.
func (c *cluster) leaseOf(name string, age time.Duration) {
	c.t.Helper()
	_, err := c.Client.CoordinationV1().Leases(rig.Namespace).Create(c.t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"usher.internal/admin-address": rig.FreeAddress()}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, RenewTime: &metav1.MicroTime{Time: time.Now().Add(-age)}},
	}, metav1.CreateOptions{})
	ok(c.t, err)
}
