package examples

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/usher-gateway/usher/plugins/webhook"
)

// requirePinnedImages denies images that have neither a digest nor a tag other than latest.
func requirePinnedImages(pod *corev1.Pod) webhook.Response {
	var floating []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// Only the last part can have a tag; a colon before it is a registry's port.
		if _, tag, _ := strings.Cut(path.Base(c.Image), ":"); tag == "" || tag == "latest" {
			floating = append(floating, c.Name)
		}
	}
	if len(floating) > 0 {
		return webhook.Deny("pin the image of container " + strings.Join(floating, ", ") + " to a version or digest")
	}
	return webhook.Allow()
}
