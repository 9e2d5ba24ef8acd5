//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

func TestAnOverrideOfPodSecurityEndsOnTime(t *testing.T) {
	t.Parallel()
	f := newEmptyFleet(t, newCluster(t, "--disable-admission-plugins", "PodSecurity"))
	f.add()
	f.add()
	for _, name := range []string{"shop", "bank"} {
		f.namespace(name, map[string]string{"pod-security.kubernetes.io/enforce": "baseline"})
	}
	plugin := f.adoptPodSecurity()
	onTheHost := pod("agent", nil)
	onTheHost.Spec.HostNetwork = true
	// Each request has a new connection, so the replicas take turns.
	allowed := func(namespace string) bool {
		f.balancer.HangUp()
		time.Sleep(50 * time.Millisecond)
		broken := func(err error) bool { return brokenConnection.MatchString(err.Error()) } // by that very hang-up
		err := retry.OnError(retry.DefaultRetry, broken, func() error {
			_, err := f.Client.CoreV1().Pods(namespace).Create(t.Context(), onTheHost, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		})
		if err != nil && !strings.Contains(err.Error(), "violates PodSecurity") {
			t.Fatal(err)
		}
		return err == nil
	}
	if allowed("shop") {
		t.Fatal("Pod Security is not in force")
	}

	f.tool("usher", "", "override", plugin, "--mode", "Warn", "--for", "15s", "-n", "shop", "--name", "agent", "--reason", "a test").expect(t, 0)
	stored := f.kubectl("", "get", "pluginoverride", "agent", "-o", "json").expect(t, 0).stdout
	end := gjson.Get(stored, "spec.expires").Time()
	f.kubectl(toYAML(t, onTheHost), "create", "--dry-run=server", "-n", "shop", "-f", "-").
		expect(t, 0, "violates PodSecurity", `the override "agent" sets mode Warn until `+end.Format(time.RFC3339))
	if allowed("bank") {
		t.Error("the override has let another namespace through")
	}

	var lastAllowed, firstRefused time.Time
	for refused := 0; refused < 10; {
		began := time.Now()
		switch {
		case allowed("shop"):
			lastAllowed = time.Now()
			if began.After(end) {
				t.Fatalf("a request was allowed %s after the end", began.Sub(end))
			}
		case time.Now().Before(end):
			t.Fatalf("a request was refused %s before the end", time.Until(end))
		default:
			if refused++; refused == 1 {
				firstRefused = time.Now()
			}
		}
	}
	t.Logf("the last allow came %s before the end, and the first refusal %s after it", end.Sub(lastAllowed), firstRefused.Sub(end))
	for _, u := range f.live() {
		uses := f.gauge(u, fmt.Sprintf(`usher_override_uses_total{mode="Warn",override="agent",plugin=%q}`, plugin))
		if uses < 1 {
			t.Errorf("%s has not used the override", u.WebhookURL)
		}
	}
}
