//go:build e2e

package browser

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/plugintest"
)

// fleet is a real apiserver, and two replicas between which its connections are split.
type fleet struct {
	*rig.ControlPlane
	replicas [2]*rig.Usher
	// controller has the name of the controller that creates most Pods.
	controller kubernetes.Interface
	// operator is the token of a user who may use the console in all namespaces.
	operator string
}

func startFleet(t *testing.T) *fleet {
	t.Helper()
	plane, err := rig.StartControlPlane(t.TempDir())
	ok(t, err)
	t.Cleanup(plane.Stop)
	ok(t, plane.InstallCRD(t.Context(), deploy.CRD))
	ok(t, plane.InstallCRD(t.Context(), deploy.AdoptionCRD))
	ok(t, plane.InstallCRD(t.Context(), deploy.OverrideCRD))
	service, err := rig.NewBalancer(rig.FreeAddress())
	ok(t, err)
	t.Cleanup(service.Close)

	config := *plane.Config
	config.Impersonate.UserName = "system:serviceaccount:kube-system:replicaset-controller"
	f := &fleet{ControlPlane: plane, controller: kubernetes.NewForConfigOrDie(&config)}
	var backends []string
	for i := range f.replicas {
		f.replicas[i] = startUsher(t, "--kubeconfig", plane.Kubeconfig, "--advertise-url", "https://"+service.Address())
		backends = append(backends, strings.TrimPrefix(f.replicas[i].WebhookURL, "https://"))
	}
	service.Set(backends...)
	for name, labels := range map[string]map[string]string{"shop": nil, "search": nil, "platform": {"addons": "all"}} {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
		_, err := plane.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
		ok(t, err)
	}
	ok(t, plane.SetPlugins(t.Context(), addons(t)...))
	return f
}

// addons are like those of a real cluster, where selectors keep the entries apart. A Pod passes 14 mutating and 6
// validating entries in the namespace platform, and about half of them elsewhere.
func addons(t *testing.T) []*api.AdmissionPlugin {
	s := plugintest.NewServer(t)
	var all []*api.AdmissionPlugin
	add := func(typ api.Type, name string, ms int, h http.Handler, edits ...func(*api.Spec)) {
		p := plugintest.Plugin(name, typ, s.Handle(name, plugintest.After(time.Duration(ms)*time.Millisecond, h)), plugintest.Pure)
		p.Spec.Order = int32(len(all))
		p.Spec.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: "skip-" + name, Operator: metav1.LabelSelectorOpDoesNotExist},
		}}
		for _, edit := range edits {
			edit(&p.Spec)
		}
		all = append(all, p)
	}
	platform := func(s *api.Spec) { s.NamespaceSelector.MatchLabels = map[string]string{"addons": "all"} }
	reads := func(path string) func(*api.Spec) { return func(s *api.Spec) { s.Reads = []string{path} } }
	again := func(s *api.Spec) { s.ReinvocationPolicy = regv1.IfNeededReinvocationPolicy }
	mode := func(mode api.Mode) func(*api.Spec) { return func(s *api.Spec) { s.Mode = mode } }
	set := func(path, value string) http.Handler {
		return plugintest.Patch(fmt.Sprintf(`[{"op":"add","path":%q,"value":%s}]`, path, value))
	}
	careless, allow := plugintest.Labelled("careless", "yes"), plugintest.Allow()

	add(api.Mutating, "default-labels", 6, plugintest.Label("team", "unassigned"))
	add(api.Mutating, "mesh-injector", 22, set("/spec/containers/0", `{"name":"mesh-proxy","image":"registry.example/proxy:1"}`), reads("/spec/containers"))
	add(api.Mutating, "team-label", 8, plugintest.Label("team", "payments"))
	add(api.Mutating, "spot-tolerations", 14, set("/spec/nodeSelector", `{"pool":"spot"}`), reads("/spec/nodeSelector"))
	add(api.Mutating, "secrets-agent", 11, allow, reads("/metadata/annotations"))
	add(api.Mutating, "registry-mirror", 4, plugintest.Allow("registry.example is not mirrored in this region"), platform, again)
	for i, name := range []string{"apm-agent", "otel-operator", "pod-identity", "autoscaler", "batch-queue", "gpu-operator", "dns-options"} {
		add(api.Mutating, name, 3+i%3*4, allow, platform)
	}
	add(api.Mutating, "cost-center", 5, plugintest.Label("cost-center", "cc-42"), platform)

	add(api.Validating, "pinned-images", 9, plugintest.Deny(`container "app" must name its image by digest`), careless)
	add(api.Validating, "require-owner", 5, plugintest.Deny("the Pod has no owner label"), careless, platform)
	add(api.Validating, "cost-budget", 7, plugintest.Deny("the namespace is over its budget"), mode(api.Shadow), plugintest.Labelled("size", "large"))
	add(api.Validating, "pod-security", 4, allow)
	add(api.Validating, "image-signatures", 2, plugintest.Raw(http.StatusInternalServerError, "broken"), plugintest.Ignore, platform)
	add(api.Validating, "network-policy", 12, allow, platform)
	return all
}

// createPod creates a Pod with the labels KEY=VALUE, as a controller does, and returns the apiserver's error.
func (f *fleet) createPod(t *testing.T, namespace, prefix string, labels ...string) error {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-", Labels: map[string]string{"app": prefix}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "registry.example/app:1"}}},
	}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		pod.Labels[key] = value
	}
	_, err := f.controller.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	return err
}

// user makes an account with the rights of usher-console, and those to create Pods and Secrets. They hold in one
// namespace, or in all if that is "". It returns the account's token, and a function that removes its binding.
func (f *fleet) user(t *testing.T, name, namespace string) (token string, unbind func()) {
	t.Helper()
	ctx, meta := t.Context(), metav1.ObjectMeta{Name: name}
	accounts, rbac := f.Client.CoreV1().ServiceAccounts("default"), f.Client.RbacV1()
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	ok(t, err)
	issued, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	ok(t, err)
	rule := func(verb, group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: resources}
	}
	_, err = rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		rule("list", api.Group, "admissionplugins", "adoptions"),
		rule("get", api.Group, "admissionplugins/decisions"),
		rule("create", api.Group, "admissionplugins/explain"),
		rule("create", "", "pods", "secrets"), rule("patch", "", "pods", "secrets"), rule("get", "", "pods", "secrets"),
	}}, metav1.CreateOptions{})
	ok(t, err)

	role := rbacv1.RoleRef{Kind: "ClusterRole", Name: name}
	subjects := []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: name}}
	remove := rbac.ClusterRoleBindings().Delete
	if namespace == "" {
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}
		_, err = rbac.ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	} else {
		binding := &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}
		_, err = rbac.RoleBindings(namespace).Create(ctx, binding, metav1.CreateOptions{})
		remove = rbac.RoleBindings(namespace).Delete
	}
	ok(t, err)
	return issued.Status.Token, func() { ok(t, remove(ctx, name, metav1.DeleteOptions{})) }
}

// shareCA lets every user read usher's CA, as the chart does.
func (f *fleet) shareCA(t *testing.T) {
	t.Helper()
	meta, rbac := metav1.ObjectMeta{Name: "usher-ca-reader"}, f.Client.RbacV1()
	_, err := rbac.Roles(rig.Namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{"usher-ca"}},
	}}, metav1.CreateOptions{})
	ok(t, err)
	_, err = rbac.RoleBindings(rig.Namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "Group", Name: "system:authenticated"}},
	}, metav1.CreateOptions{})
	ok(t, err)
}

// signIn opens the console of the first replica.
func (f *fleet) signIn(p *consoleTab, token string) {
	p.Helper()
	p.open(f.replicas[0].AdminURL + "/#token=" + token)
	p.holds(`location.hash === ""`)
}

// runUntilAddress runs a command of usher until the test ends, and returns the console's address that it prints.
func runUntilAddress(t *testing.T, args ...string) (*rig.Process, string) {
	t.Helper()
	process, err := rig.Run(t.TempDir(), nil, binary, args...)
	ok(t, err)
	t.Cleanup(process.Kill)
	printed := regexp.MustCompile(`https?://\S+#token=\S+`)
	ok(t, process.Await(func() error {
		if !printed.MatchString(process.Log()) {
			return errors.New("it has printed no address")
		}
		return nil
	}))
	return process, printed.FindString(process.Log())
}
