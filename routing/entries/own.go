package entries

import (
	regv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/plugins/api"
)

// OwnPath is the path, before its seal, at which usher validates AdmissionPlugins and PluginOverrides.
const OwnPath = "/validate/" + api.Resource

// Own is the entry that refuses an invalid AdmissionPlugin or PluginOverride when it is written.
// Its policy is Ignore, so plugins can still be mended while usher is down.
func Own(gateway regv1.WebhookClientConfig, seal Seal) Webhook {
	rule := api.Rule{
		Operations:  []regv1.OperationType{regv1.Create, regv1.Update},
		APIGroups:   []string{api.Group},
		APIVersions: []string{api.Version},
		Resources:   []string{api.Resource, api.OverrideResource},
		Scope:       regv1.ClusterScope,
	}
	return Webhook{
		Name:                    api.Resource + Suffix,
		ClientConfig:            at(gateway, seal.Sign(OwnPath)),
		Rules:                   []regv1.RuleWithOperations{rule.Native()},
		NamespaceSelector:       new(metav1.LabelSelector),
		ObjectSelector:          new(metav1.LabelSelector),
		MatchPolicy:             new(regv1.Equivalent),
		FailurePolicy:           new(regv1.Ignore),
		SideEffects:             new(regv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(3)),
		AdmissionReviewVersions: []string{"v1"},
	}
}
