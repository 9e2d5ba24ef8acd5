package diagnosis

import (
	"cmp"
	"context"
	"sync"
	"time"

	regv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller/conversion"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/entries"
)

// Observation is what the apiserver says about usher. Each part has an error if it could not be read.
type Observation struct {
	Time      time.Time
	Namespace string
	// Installation is empty if the user may not list webhook configurations. InstallationErr then says so.
	Installation    *cluster.Installation
	InstallationErr error
	Probe           cluster.Probe

	Lease    *coordinationv1.Lease
	LeaseErr error
	// Pods are those of the gateway and of the watchdog.
	Pods    []corev1.Pod
	PodsErr error
	// Endpoints are those of usher's Service, if the apiserver reaches it through one.
	Endpoints    []discoveryv1.Endpoint
	EndpointsErr error
	Plugins      []*api.AdmissionPlugin
	PluginsErr   error
	Overrides    []*routing.Override
	OverridesErr error
	// ConvertingCRDs are those that convert through usher, as far as they can be read.
	ConvertingCRDs []string
	Adoptions      Adoptions
	// Gateway is nil if none was asked.
	Gateway *Gateway
}

// Observe reads the cluster and sends one probe. If neither the caller nor
// the configurations name usher's namespace, it takes the usual one.
// Meanwhile it calls ask for the word of the gateway in that namespace.
func Observe(
	ctx context.Context, client *cluster.Client, namespace, usual string, ask func(namespace string) *Gateway,
) (*Observation, error) {
	installation, err := client.Installation(ctx)
	if apierrors.IsForbidden(err) {
		installation = new(cluster.Installation)
	} else if err != nil {
		return nil, err
	}
	o := &Observation{
		Installation: installation, InstallationErr: err, Namespace: cmp.Or(namespace, installation.Namespace(), usual),
	}
	var reading sync.WaitGroup
	reading.Go(func() { o.Gateway = ask(o.Namespace) })
	reading.Go(func() { o.Probe = client.Probe(ctx, o.Namespace) })
	reading.Go(func() { o.Plugins, o.PluginsErr = client.List(ctx) })
	reading.Go(func() { o.Overrides, o.OverridesErr = client.Overrides(ctx) })
	reading.Go(func() { o.Adoptions = readAdoptions(ctx, client) })
	reading.Go(func() { o.Pods, o.PodsErr = readPods(ctx, client, o.Namespace) })
	reading.Go(func() { o.ConvertingCRDs = readConvertingCRDs(ctx, client) })
	if service := o.service(); service != nil {
		reading.Go(func() { o.Endpoints, o.EndpointsErr = readEndpoints(ctx, client, service) })
	}
	o.Lease, o.LeaseErr = client.Lease(ctx, o.Namespace)
	o.Time = time.Now()
	reading.Wait()
	return o, nil
}

// service is nil unless the apiserver is known to reach usher through one.
func (o *Observation) service() *regv1.ServiceReference {
	if probe := o.Installation.Probe; probe != nil && len(probe.Webhooks) > 0 {
		return probe.Webhooks[0].ClientConfig.Service
	}
	return nil
}

func readConvertingCRDs(ctx context.Context, client *cluster.Client) []string {
	all, _ := client.CRDMetadata(ctx)
	var names []string
	for _, crd := range all {
		if crd.Annotations[entries.GatewayAnnotation] != "" && crd.Annotations[conversion.EjectedAnnotation] == "" {
			names = append(names, crd.Name)
		}
	}
	return names
}

func readPods(ctx context.Context, client *cluster.Client, namespace string) ([]corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=usher"}
	found, err := client.Kubernetes.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	return found.Items, nil
}

func readEndpoints(
	ctx context.Context, client *cluster.Client, service *regv1.ServiceReference,
) ([]discoveryv1.Endpoint, error) {
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name}
	found, err := client.Kubernetes.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	var endpoints []discoveryv1.Endpoint
	for _, slice := range found.Items {
		endpoints = append(endpoints, slice.Endpoints...)
	}
	return endpoints, nil
}
