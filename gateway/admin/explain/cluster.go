package explain

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/usher-gateway/usher/plugins/manifest"
)

// Cluster explains by real dry runs. The verdicts, warnings and final objects are the apiserver's.
type Cluster struct {
	// Config has the credentials of the caller.
	Config *rest.Config
	// Gateway must take the caller for the same user. If it fails, the verdicts still stand.
	Gateway Gateway
}

// Explain dry-runs the objects one by one. It fails, with a Status, only if there can be no verdict.
func (c Cluster) Explain(ctx context.Context, request *Request) (*List, error) {
	if o := request.Options; len(request.Old) > 0 || o.NamespaceLabels != nil || o.Resource != "" ||
		o.User.Username != "" || len(o.User.Groups) > 0 {
		return nil, apierrors.NewBadRequest("a dry run in a cluster has your own identity, and the cluster's " +
			"objects, namespaces and resources; so as, asGroup, old, namespaceLabels and resource cannot be used")
	}
	server, err := newAPIServer(c.Config)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	narrator := newNarrator(ctx, c.Gateway)
	var items []*Explanation
	for _, doc := range request.Objects {
		k := &kubectl{apiserver: server, explanation: newExplanation(doc, request.Options.Operation, ByAPIServer)}
		err := k.dryRun(ctx, doc, request.Options)
		if _, lost := errors.AsType[*url.Error](err); lost || err != nil && ctx.Err() != nil {
			return nil, apierrors.NewServiceUnavailable("the apiserver gave no verdict: " + err.Error())
		}
		if apierrors.IsUnauthorized(err) && !k.sent { // A plugin can deny a write with any code.
			return nil, err
		}
		if err != nil {
			k.explanation.refuse(err)
		}
		if k.sent {
			narrator.add(k)
		}
		items = append(items, k.explanation)
	}
	narrator.tell(ctx)
	noteDependencies(items, request.Objects)
	return listOf(items), nil
}

// dryRun fills in the explanation of an object that is allowed, and returns the refusal of any other.
func (k *kubectl) dryRun(ctx context.Context, doc manifest.Document, options Options) (err error) {
	k.object, err = readObject(doc)
	if err != nil {
		return err
	}
	k.resource, err = k.apiserver.resource(ctx, k.object.GroupVersionKind())
	if err != nil {
		return err
	}
	place(k.object, k.resource, options.Namespace)
	k.explanation.Namespace = k.object.GetNamespace()
	if options.OnlyNamespace && k.resource.Namespaced && k.object.GetNamespace() != options.Namespace {
		return fmt.Errorf("the object's namespace %q is not the one that --namespace names, %q",
			k.object.GetNamespace(), options.Namespace)
	}
	if err := k.run(ctx, options.Operation); err != nil {
		return err
	}
	k.explanation.Allowed = true
	if k.final != nil {
		k.final.SetManagedFields(nil) // kubectl does not show them either.
		k.explanation.Object, err = k.final.MarshalJSON()
	}
	return err
}

// noteDependencies points out the objects that are refused for want of another in the same manifest.
func noteDependencies(items []*Explanation, docs []manifest.Document) {
	for i, needed := range items {
		if needed.Operation != admissionv1.Create || !needed.Allowed {
			continue
		}
		sign := strconv.Quote(needed.Name) + " not found"
		group := ""
		if docs[i].Kind() == "CustomResourceDefinition" {
			sign = "no matches for kind " + gjson.GetBytes(docs[i].JSON, "spec.names.kind").Raw
			group = gjson.GetBytes(docs[i].JSON, "spec.group").Str
		}
		for j, e := range items {
			if e.Allowed || !strings.Contains(e.Status.Message, sign) {
				continue
			}
			namesKind := strings.Contains(strings.ToLower(e.Status.Message), strings.ToLower(docs[i].Kind()))
			if namesKind || group != "" && group == kindOf(docs[j]).Group {
				e.note("The %s %s is new in this manifest, and a dry run does not create it. So kubectl apply "+
					"--dry-run=server refuses this object too, while a real apply would have it by then if it "+
					"comes first. Create it, and explain again.", docs[i].Kind(), needed.Name)
			}
		}
	}
}
