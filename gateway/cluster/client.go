// Package cluster is usher's view of the apiserver: a client, the caches that
// every replica serves from, discovery, and the leader election.
package cluster

import (
	"context"
	"sync"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// FieldManager is the name that usher writes under.
const FieldManager = "usher"

// Client reaches the apiserver with one identity.
type Client struct {
	// Kubernetes is the typed client for the built-in resources.
	Kubernetes kubernetes.Interface

	config     *rest.Config
	dynamic    dynamic.Interface
	metadata   metadata.Interface
	extensions apiextensions.ApiextensionsV1Interface
	// lastEndpoints has the last list of EndpointSlices for each headless Service that was dialled.
	lastEndpoints sync.Map
}

// NewClient makes a client. It sends nothing yet.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "usher"
	config.QPS = -1 // the apiserver queues fairly; a queue here would put admission behind status updates
	config.WarningHandler = rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{config: config}
	c.Kubernetes, err = kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.dynamic, err = dynamic.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.metadata, err = metadata.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	c.extensions, err = apiextensions.NewForConfigAndClient(config, httpClient)
	return c, err
}

// decode gives an object in its Go type. If a field has the wrong type, it gives
// the other fields together with the error. It takes both results of a dynamic
// client's call, and passes that call's error on.
func decode[T any](object *unstructured.Unstructured, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, json.Unmarshal(data, typed)
}

// list gives all objects of a resource in their Go type.
func list[T any](ctx context.Context, resource dynamic.ResourceInterface) ([]*T, error) {
	var all []*T
	err := each(ctx, resource, metav1.ListOptions{}, func(object *T) { all = append(all, object) })
	return all, err
}

// each passes the objects of a list to a function. It reads in pages, to save memory.
// An object that decodes only in part is included, so that it does not hide the others.
func each[T any](
	ctx context.Context, resource dynamic.ResourceInterface, options metav1.ListOptions, visit func(*T),
) error {
	options.Limit = 100
	for {
		page, err := resource.List(ctx, options)
		if err != nil {
			return err
		}
		for i := range page.Items {
			object, err := decode[T](&page.Items[i], nil)
			if object == nil {
				return err
			}
			visit(object)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return nil
		}
	}
}

func encode(object any) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	u := new(unstructured.Unstructured)
	return u, u.UnmarshalJSON(data)
}

func updateStatus(ctx context.Context, resource dynamic.ResourceInterface, object any) error {
	body, err := encode(object)
	if err != nil {
		return err
	}
	_, err = resource.UpdateStatus(ctx, body, metav1.UpdateOptions{FieldManager: FieldManager})
	return err
}

// Ignore drops an error of the given kind, such as apierrors.IsNotFound.
func Ignore(err error, kind func(error) bool) error {
	if kind(err) {
		return nil
	}
	return err
}

func dryRunAll(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}
