package explain

import (
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// threeWayPatch is the patch of a client-side apply. It sets what the manifest has, and removes what only the last
// applied manifest had.
func (a *apiserver) threeWayPatch(live, object *unstructured.Unstructured) (types.PatchType, []byte, error) {
	original := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	modified, modifiedErr := object.MarshalJSON()
	current, currentErr := live.MarshalJSON()
	if err := errors.Join(modifiedErr, currentErr); err != nil {
		return "", nil, err
	}
	// The server's description is megabytes long. So it is read only for a kind or a field that usher does not know.
	var failure error
	for _, source := range []func(schema.GroupVersionKind) strategicpatch.LookupPatchMeta{builtinMeta, a.servedMeta} {
		if meta := source(object.GroupVersionKind()); meta != nil {
			patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, meta, true)
			if err == nil {
				return types.StrategicMergePatchType, patch, nil
			}
			failure = err
		}
	}
	if failure != nil {
		return "", nil, fmt.Errorf("kubectl apply cannot make a patch from the manifest: %w", failure)
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
	return types.MergePatchType, patch, err
}

// builtinMeta says how the lists of a built-in kind are merged. It is nil for any other kind.
func builtinMeta(gvk schema.GroupVersionKind) strategicpatch.LookupPatchMeta {
	blank, err := scheme.Scheme.New(gvk)
	if err != nil {
		return nil
	}
	meta, err := strategicpatch.NewPatchMetaFromStruct(blank)
	if err != nil {
		return nil
	}
	return meta
}

// parsingOpenAPI lets a process parse one description at a time, which can take tens of megabytes.
var parsingOpenAPI sync.Mutex

// servedMeta is builtinMeta from the server's OpenAPI description. It is nil if the kind takes no strategic merge
// patch, as custom resources do not. Like kubectl, it takes a description that cannot be read to say the same.
func (a *apiserver) servedMeta(gvk schema.GroupVersionKind) strategicpatch.LookupPatchMeta {
	parsingOpenAPI.Lock()
	defer parsingOpenAPI.Unlock()
	spec, err := a.openAPI.GVSpec(gvk.GroupVersion())
	if err != nil || spec.Paths == nil || spec.Components == nil {
		return nil
	}
	isKind := func(extensions map[string]any) bool {
		value := extensions["x-kubernetes-group-version-kind"]
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = list[0]
		}
		named, _ := value.(map[string]any)
		return named["group"] == gvk.Group && named["version"] == gvk.Version && named["kind"] == gvk.Kind
	}
	strategic := false
	for _, path := range spec.Paths.Paths {
		if patch := path.Patch; patch != nil && patch.RequestBody != nil && isKind(patch.Extensions) {
			strategic = strategic || patch.RequestBody.Content[string(types.StrategicMergePatchType)] != nil
		}
	}
	for _, described := range spec.Components.Schemas {
		if strategic && isKind(described.Extensions) {
			return strategicpatch.PatchMetaFromOpenAPIV3{Schema: described, SchemaList: spec.Components.Schemas}
		}
	}
	return nil
}
