// Package examples has five small plugins, one in each file. plugins.yaml registers
// them, ./serve runs them, ./cases tests them, and usher demo shows them at work.
package examples

import (
	"context"
	"embed"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-gateway/usher/plugins/webhook"
)

// Address is where plugins.yaml expects the plugins.
const Address = "127.0.0.1:9443"

// Files has plugins.yaml, and the objects in samples.
//
//go:embed plugins.yaml samples
var Files embed.FS

// Handler serves all five plugins.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /log-shipper", onPod(injectLogShipper))
	mux.Handle("POST /team-label", webhook.Admission(labelTeam))
	mux.Handle("POST /pinned-images", onPod(requirePinnedImages))
	mux.Handle("POST /no-privilege", onPod(forbidPrivilege))
	mux.Handle("POST /backups", webhook.Conversion(convertBackup))
	return mux
}

// onPod makes a webhook of a function on Pods.
func onPod(admit func(*corev1.Pod) webhook.Response) webhook.Admission {
	return func(_ context.Context, request *webhook.Request) webhook.Response {
		var pod corev1.Pod
		if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
			return webhook.Deny("not a Pod: " + err.Error())
		}
		return admit(&pod)
	}
}
