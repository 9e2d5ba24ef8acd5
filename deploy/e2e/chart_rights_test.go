//go:build e2e

package e2e

import (
	"strings"
	"testing"
)

// It shows what the chart's roles do not allow, next to something that each does.
func TestChartRights(t *testing.T) {
	t.Parallel()
	in := newInstallation(t)
	in.follow("Install with Helm", 0)
	in.follow("The first plugin", 1)
	usher, watchdog := "--as="+chartAccount, "--as="+chartAccount+"-watchdog"
	user, operator := "--as=user", "--as=operator --as-group=platform"
	always := map[string]bool{
		usher + " get secret/usher-ca -n usher-system":              true,
		usher + " get secret/other -n usher-system":                 false,
		usher + " list secrets -n usher-system":                     false,
		usher + " get secret/usher-ca -n default":                   false,
		usher + " create secrets -n default":                        false,
		usher + " update validatingwebhookconfigurations/usher":     true,
		usher + " create admissionplugins":                          false,
		usher + " patch admissionplugins/pinned-images":             false,
		user + " get configmap/usher-ca -n usher-system":            true,
		user + " get secret/usher-ca -n usher-system":               false,
		user + " list admissionplugins":                             false,
		operator + " list admissionplugins":                         true,
		operator + " get admissionplugins --subresource=decisions":  true,
		operator + " create admissionplugins --subresource=explain": true,
		operator + " create admissionplugins":                       false,

		usher + " create configmap/usher-probe -n usher-system":         true,
		usher + " patch configmap/usher-probe -n usher-system":          true,
		usher + " patch configmap/other -n usher-system":                false,
		usher + " create mutatingwebhookconfigurations/0-usher-probe":   true,
		usher + " delete mutatingwebhookconfigurations/0-usher-probe":   true,
		usher + " patch validatingwebhookconfigurations/usher-ejected":  true,
		usher + " delete validatingwebhookconfigurations/usher-ejected": true,

		watchdog + " watch admissionplugins":                               true,
		watchdog + " update admissionplugins --subresource=status":         false,
		watchdog + " watch mutatingwebhookconfigurations":                  true,
		watchdog + " update mutatingwebhookconfigurations/usher":           true,
		watchdog + " create validatingwebhookconfigurations/usher-32":      true,
		watchdog + " create mutatingwebhookconfigurations":                 false,
		watchdog + " patch customresourcedefinitions/backups.example.com":  true,
		watchdog + " delete customresourcedefinitions":                     false,
		watchdog + " create configmap/usher-probe -n usher-system":         true,
		watchdog + " patch configmap/usher-probe -n usher-system":          true,
		watchdog + " patch configmap/usher-ca -n usher-system":             false,
		watchdog + " create events -n usher-system":                        true,
		watchdog + " create events -n default":                             false,
		watchdog + " get secret/usher-ca -n usher-system":                  false,
		watchdog + " create secrets -n usher-system":                       false,
		watchdog + " update lease/usher -n usher-system":                   false,
		watchdog + " update validatingwebhookconfigurations/other":         false,
		watchdog + " delete validatingwebhookconfigurations/usher-ejected": true,
		watchdog + " delete mutatingwebhookconfigurations/0-usher-probe":   true,
		watchdog + " create mutatingwebhookconfigurations/0-usher-probe":   true,

		usher + " get admissionplugins --subresource=replica":                        true,
		usher + " create subjectaccessreviews":                                       true,
		usher + " delete leases -n usher-system":                                     true,
		usher + " list leases -n kube-system":                                        false,
		usher + " list configmaps -n kube-system":                                    false,
		usher + " impersonate users":                                                 false,
		operator + " get admissionplugins --subresource=replica":                     false,
		user + " get service/https:usher:443 --subresource=proxy -n usher-system":    true,
		user + " create service/https:usher:443 --subresource=proxy -n usher-system": false,
		user + " get service/usher:9090 --subresource=proxy -n usher-system":         false,

		usher + " watch adoptions":                       true,
		usher + " update adoptions --subresource=status": true,
		usher + " create adoptions":                      false,
		watchdog + " create adoptions":                   false,
		operator + " list adoptions":                     true,
		operator + " create adoptions":                   false,
		user + " list adoptions":                         false,
	}
	onlyForAdoption := []string{
		usher + " update validatingwebhookconfigurations/other",
		usher + " patch mutatingwebhookconfigurations/other",
		usher + " create mutatingwebhookconfigurations",
		usher + " delete mutatingwebhookconfigurations/other--usher",
		usher + " create validatingwebhookconfigurations/0-usher-probe",
		usher + " create validatingwebhookconfigurations/usher-ejected",
		watchdog + " get validatingwebhookconfigurations/other",
		watchdog + " patch validatingwebhookconfigurations/other",
		watchdog + " delete validatingwebhookconfigurations/other--usher",
	}
	check := func(question string, want bool) {
		t.Helper()
		answer := in.kubectl("", append([]string{"auth", "can-i"}, strings.Fields(question)...)...)
		if answer.stdout != map[bool]string{true: "yes\n", false: "no\n"}[want] {
			t.Errorf("can-i %s: %s", question, answer.out)
		}
	}
	for _, question := range onlyForAdoption {
		check(question, true)
	}
	for question, want := range always {
		check(question, want)
	}

	in.follow("Upgrade", 0, "--set=adoption.enabled=false")
	for _, question := range onlyForAdoption {
		check(question, false)
	}
	for question, want := range always {
		if strings.Contains(question, "webhookconfigurations") || strings.Contains(question, "adoptions") {
			check(question, want)
		}
	}
}
