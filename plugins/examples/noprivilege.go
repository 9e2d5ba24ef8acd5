package examples

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-gateway/usher/plugins/webhook"
)

// forbidPrivilege denies privileged containers, and Pods in a namespace of the host.
func forbidPrivilege(pod *corev1.Pod) webhook.Response {
	var problems []string
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false) {
			problems = append(problems, "container "+c.Name+" may not be privileged")
		}
	}
	if pod.Spec.HostNetwork || pod.Spec.HostPID || pod.Spec.HostIPC {
		problems = append(problems, "a Pod may not share the host's network, processes or IPC")
	}
	if len(problems) > 0 {
		return webhook.Deny(strings.Join(problems, "; "))
	}
	return webhook.Allow()
}
