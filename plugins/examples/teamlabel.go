package examples

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-gateway/usher/plugins/webhook"
)

// labelTeam labels an object of any kind with its team, which is its
// namespace's name up to the first dash. A label that is there stays.
func labelTeam(_ context.Context, request *webhook.Request) webhook.Response {
	var object metav1.PartialObjectMetadata
	if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
		return webhook.Deny("no metadata: " + err.Error())
	}
	team, _, _ := strings.Cut(request.Namespace, "-")
	switch {
	case team == "" || object.Labels["team"] != "":
		return webhook.Allow()
	case object.Labels == nil: // a patch cannot add below a map that is absent
		return webhook.Patch(webhook.Op{Op: "add", Path: "/metadata/labels", Value: map[string]string{"team": team}})
	default:
		return webhook.Patch(webhook.Op{Op: "add", Path: "/metadata/labels/team", Value: team})
	}
}
