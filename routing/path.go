package routing

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/plugins/api"
)

// MaxMembers is the most plugins in one entry. It keeps a path to a few kilobytes.
const MaxMembers = 50

// rejectedSuffix on a revision tells every replica that the entry lacks a part
// of the plugin which the apiserver refused.
const rejectedSuffix = ".rejected"

// ErrPath is the error for a path that leads to no route.
var ErrPath = errors.New("not the path of a route")

// Member is a plugin as an entry's path names it.
type Member struct{ Name, Revision string }

// Prefix is the path of the route to all plugins of a type.
func Prefix(typ api.Type) string {
	switch typ {
	case api.Mutating:
		return "/mutate"
	case api.Validating:
		return "/validate"
	default:
		return "/convert"
	}
}

// Path is the path of an entry: /mutate/NAME/REVISION/NAME/REVISION and so on.
// It says all that a replica needs to know about the entry.
func Path(plugins []*Plugin) string {
	segments := []string{Prefix(plugins[0].Spec.Type)}
	for _, p := range plugins {
		segments = append(segments, p.Name, p.Revision)
	}
	return strings.Join(segments, "/")
}

// ParsePath is the reverse of Path. It reports false for any other path.
func ParsePath(typ api.Type, path string) ([]Member, bool) {
	rest, ok := strings.CutPrefix(path, Prefix(typ)+"/")
	segments := strings.SplitN(rest, "/", 2*MaxMembers+1)
	if !ok || len(segments)%2 != 0 || slices.ContainsFunc(segments, func(s string) bool { return len(validation.IsDNS1123Subdomain(s)) > 0 }) {
		return nil, false
	}
	var members []Member
	for pair := range slices.Chunk(segments, 2) {
		members = append(members, Member{Name: pair[0], Revision: pair[1]})
	}
	return members, true
}

// ClusterRevision is the revision of a custom resource: its generation and the
// start of its uid. That of any other plugin is a digest of its spec.
func ClusterRevision(p *api.AdmissionPlugin) string {
	return fmt.Sprintf("g%d-%.8s", p.Generation, p.UID)
}

// InCluster reports whether the member is a custom resource.
func (m Member) InCluster() bool { return strings.HasPrefix(m.Revision, "g") }

// Covers reports whether p is the custom resource that the member names, in that revision or a later one.
func (p *Plugin) Covers(m Member) bool {
	wanted, wantedUID, _ := strings.Cut(strings.TrimSuffix(m.Revision, rejectedSuffix), "-")
	_, uid, _ := strings.Cut(p.Revision, "-")
	generation, err := strconv.ParseInt(strings.TrimPrefix(wanted, "g"), 10, 64)
	return err == nil && p.Origin == api.FromCluster && uid == wantedUID && p.Object.Generation >= generation
}
