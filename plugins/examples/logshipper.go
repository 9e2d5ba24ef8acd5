package examples

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-gateway/usher/plugins/webhook"
)

// injectLogShipper adds a sidecar, unless the Pod has it. Its plugin's
// objectSelector chooses the Pods.
func injectLogShipper(pod *corev1.Pod) webhook.Response {
	const name = "log-shipper"
	if slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name }) {
		return webhook.Allow()
	}
	sidecar := map[string]string{"name": name, "image": "registry.example/log-shipper:2.4"}
	return webhook.Patch(webhook.Op{Op: "add", Path: "/spec/containers/-", Value: sidecar})
}
