package explain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/plugins/manifest"
)

// The limits of POST /v1/explain.
const (
	MaxBytes   = 4 << 20
	MaxObjects = 100
)

// Request is what to explain.
type Request struct {
	Objects []manifest.Document
	// Old are the objects as they are stored. Only Local takes any.
	Old     []manifest.Document
	Options Options
}

// envelope is the body of a request that has old objects. Any other body is the manifest itself.
type envelope struct {
	Manifest string `json:"manifest"`
	Old      string `json:"old"`
}

// ReadBody reads the body of an HTTP request. Its error is a Status.
func ReadBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, MaxBytes))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("the limit for this body is %d MiB", MaxBytes>>20))
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return body, nil
}

// ParseRequest reads the parameters and the body of POST /v1/explain. Its error is a Status.
func ParseRequest(query url.Values, body []byte) (*Request, error) {
	parts := envelope{Manifest: string(body)}
	if text := gjson.GetBytes(body, "manifest"); text.Type == gjson.String && json.Valid(body) &&
		!gjson.GetBytes(body, "kind").Exists() {
		parts = envelope{Manifest: text.Str, Old: gjson.GetBytes(body, "old").Str}
	}
	options, optionsErr := parseOptions(query)
	objects, objectsErr := manifest.Parse("body", []byte(parts.Manifest))
	old, oldErr := manifest.Parse("old", []byte(parts.Old))
	if err := errors.Join(optionsErr, objectsErr, oldErr); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if len(objects) == 0 {
		return nil, apierrors.NewBadRequest("the manifest holds no object")
	}
	if count := max(len(objects), len(old)); count > MaxObjects {
		return nil, apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("the manifest has %d objects, and the limit is %d", count, MaxObjects))
	}
	return &Request{Objects: objects, Old: old, Options: options}, nil
}

func parseOptions(query url.Values) (options Options, err error) {
	options = Options{
		Namespace: query.Get("namespace"),
		Resource:  query.Get("resource"),
		User:      authenticationv1.UserInfo{Username: query.Get("as"), Groups: query["asGroup"]},
	}
	if query.Has("namespaceLabels") {
		options.NamespaceLabels, err = labels.ConvertSelectorToLabelsMap(query.Get("namespaceLabels"))
		if err != nil {
			return options, fmt.Errorf("namespaceLabels must be like team=shop,tier=prod: %w", err)
		}
	}
	options.Operation, err = ParseOperation(query.Get("operation"))
	return options, err
}

// Send has a running gateway explain the request.
func (r *Request) Send(ctx context.Context, gateway *client.Client) (*List, error) {
	query := url.Values{
		"operation": {string(r.Options.Operation)},
		"namespace": {r.Options.Namespace},
		"resource":  {r.Options.Resource},
		"as":        {r.Options.User.Username},
		"asGroup":   r.Options.User.Groups,
	}
	if r.Options.NamespaceLabels != nil {
		query.Set("namespaceLabels", labels.Set(r.Options.NamespaceLabels).String())
	}
	body := joined(r.Objects)
	if len(r.Old) > 0 {
		var err error
		body, err = json.Marshal(envelope{Manifest: string(body), Old: string(joined(r.Old))})
		if err != nil {
			return nil, err
		}
	}
	list := new(List)
	if _, err := gateway.Do(ctx, http.MethodPost, "/v1/explain?"+query.Encode(), body, list); err != nil {
		return nil, err
	}
	for i := range min(len(list.Items), len(r.Objects)) {
		list.Items[i].Position = r.Objects[i].Position("")
	}
	return list, nil
}

func joined(docs []manifest.Document) []byte {
	var stream []byte
	for _, doc := range docs {
		stream = append(stream, doc.JSON...)
	}
	return stream
}
