package crawl

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	"github.com/usher-gateway/usher/gateway/admin/scan"
)

const (
	// rememberOwners is enough, because the objects of one owner are next to each other in a list.
	rememberOwners = 1024
	// maxOwners ends a chain of owners that runs in a circle.
	maxOwners    = 8
	onlyMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// Ref names an object, in any version.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String is as in "Deployment shop/web".
func (r Ref) String() string { return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

// refOf shares no memory with the object.
func refOf(resource scan.Resource, object []byte) Ref {
	return Ref{
		Group: resource.Group, Kind: resource.Kind,
		Namespace: gjson.GetBytes(object, "metadata.namespace").Str, Name: gjson.GetBytes(object, "metadata.name").Str,
	}
}

// owners follows ownerReferences, with the caller's rights.
type owners struct {
	server    *apiserver
	resources map[schema.GroupKind]scan.Resource
	tops      *lru.Cache // by an owner's Ref and uid
	// incomplete says that an owner could not be read.
	incomplete bool
}

func newOwners(server *apiserver, resources []scan.Resource) *owners {
	o := &owners{server: server, resources: map[schema.GroupKind]scan.Resource{}, tops: lru.New(rememberOwners)}
	for _, resource := range slices.Backward(resources) {
		o.resources[resource.GVK().GroupKind()] = resource
	}
	return o
}

// top gives the last of an object's owners that can be found, or the object itself if it has none.
func (o *owners) top(ctx context.Context, self Ref, object []byte) Ref {
	return o.climb(ctx, self, object, maxOwners)
}

func (o *owners) climb(ctx context.Context, self Ref, object []byte, steps int) Ref {
	reference := gjson.GetBytes(object, "metadata.ownerReferences.#(controller==true)")
	if !reference.Exists() {
		reference = gjson.GetBytes(object, "metadata.ownerReferences.0")
	}
	if !reference.Exists() || steps == 0 {
		return self
	}
	kind := schema.FromAPIVersionAndKind(reference.Get("apiVersion").Str, reference.Get("kind").Str).GroupKind()
	owner := Ref{Group: kind.Group, Kind: kind.Kind, Namespace: self.Namespace, Name: reference.Get("name").Str}
	resource, served := o.resources[kind]
	if !served {
		return owner
	}
	if !resource.Namespaced {
		owner.Namespace = ""
	}
	uid := reference.Get("uid").Str
	key := [2]any{owner, uid}
	if known, found := o.tops.Get(key); found {
		return known.(Ref)
	}
	top := owner
	request := o.server.get(resource, owner.Namespace).Name(owner.Name).SetHeader("Accept", onlyMetadata)
	stored, err := bodyOf(request.Do(ctx))
	if err == nil && gjson.GetBytes(stored, "metadata.uid").Str == uid {
		top = o.climb(ctx, owner, stored, steps-1)
	}
	o.incomplete = o.incomplete || err != nil && !apierrors.IsNotFound(err)
	o.tops.Add(key, top)
	return top
}
