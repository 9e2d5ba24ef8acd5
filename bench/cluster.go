package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"strconv"

	regv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-gateway/usher/deploy"
	"github.com/usher-gateway/usher/deploy/rig"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

const (
	// Each add-on, and usher too, has a Service with this name and port in its own namespace.
	serviceName = "webhook"
	servicePort = 9443
)

// addonCluster is a control plane with the add-ons. Each side has its own, so that it
// evaluates no selector or condition of the other side.
type addonCluster struct {
	name  string
	plane *rig.ControlPlane
	// adopts says that usher runs in this cluster.
	adopts bool
	// services has the HOST:PORT of each Service, by namespace.
	services map[string]string
	// installed says whether the configurations exist, and allSideEffects how they were last written.
	installed, allSideEffects bool
}

// start starts the control plane, and creates the namespaces and Services. The caller stops it, also after an error.
func (c *addonCluster) start(ctx context.Context, parent string) error {
	dir, err := os.MkdirTemp(parent, c.name)
	if err != nil {
		return err
	}
	c.plane, err = rig.StartControlPlane(dir, rig.WithServiceAccounts)
	if err != nil {
		return err
	}
	for name, labels := range workloadNamespaces {
		if err := createNamespace(ctx, c.plane, name, labels); err != nil {
			return err
		}
	}
	if err := c.createAccounts(ctx); err != nil {
		return err
	}
	c.services = map[string]string{}
	for _, a := range addons() {
		if err := createNamespace(ctx, c.plane, a.name, nil); err != nil {
			return err
		}
		if err := c.createService(ctx, a.name); err != nil {
			return err
		}
	}
	if !c.adopts {
		return nil
	}
	return errors.Join(c.createService(ctx, rig.Namespace), c.plane.InstallCRD(ctx, deploy.CRD),
		c.plane.InstallCRD(ctx, deploy.AdoptionCRD), c.plane.InstallCRD(ctx, deploy.OverrideCRD))
}

func (c *addonCluster) stop() {
	if c.plane != nil {
		c.plane.Stop()
	}
}

// createAccounts creates the workloads' ServiceAccounts. The apiserver gives each Pod a volume with a random name
// for the token, and mounts that into the injected containers too, between the two rounds.
func (c *addonCluster) createAccounts(ctx context.Context) error {
	for _, w := range workloads {
		accounts := c.plane.Client.CoreV1().ServiceAccounts(w.namespace)
		for _, name := range []string{"default", w.name} {
			account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
			_, err := accounts.Create(ctx, account, metav1.CreateOptions{})
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
		}
	}
	return nil
}

func (c *addonCluster) createService(ctx context.Context, namespace string) error {
	service, err := c.plane.Client.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: serviceName},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: servicePort}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	c.services[namespace] = net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(servicePort))
	return nil
}

// install writes the add-ons' configurations and Adoptions, unless the cluster has them in that form already.
// With allSideEffects, every webhook is NoneOnDryRun.
func (c *addonCluster) install(ctx context.Context, ca []byte, allSideEffects bool) error {
	if c.installed && c.allSideEffects == allSideEffects {
		return nil
	}
	c.installed, c.allSideEffects = true, allSideEffects
	for _, a := range addons() {
		for typ := range a.hooks() {
			if _, err := c.plane.Put(ctx, a.configuration(typ, ca, allSideEffects)); err != nil {
				return err
			}
		}
		if !c.adopts || a.staysNative {
			continue
		}
		adoption := &api.Adoption{
			TypeMeta:   metav1.TypeMeta{APIVersion: api.APIVersion, Kind: api.AdoptionKind},
			ObjectMeta: metav1.ObjectMeta{Name: a.name},
		}
		if _, err := c.plane.Put(ctx, adoption); err != nil {
			return err
		}
	}
	return nil
}

// hooks returns the add-on's webhooks by type. It leaves out a type that has none.
func (a addon) hooks() map[api.Type][]entries.Webhook {
	all := map[api.Type][]entries.Webhook{api.Mutating: a.mutating, api.Validating: a.validating}
	maps.DeleteFunc(all, func(_ api.Type, hooks []entries.Webhook) bool { return len(hooks) == 0 })
	return all
}

func (a addon) configuration(typ api.Type, ca []byte, allSideEffects bool) *entries.Configuration {
	configuration := entries.NewConfiguration(typ, a.name)
	for _, w := range a.hooks()[typ] {
		w.ClientConfig = regv1.WebhookClientConfig{CABundle: ca, Service: &regv1.ServiceReference{
			Namespace: a.name, Name: serviceName, Port: new(int32(servicePort)),
			Path: new(hookPath(a.name, typ, w.Name)),
		}}
		w.Name += "." + a.name + ".test"
		if allSideEffects {
			sideEffects(&w)
		}
		configuration.Webhooks = append(configuration.Webhooks, w)
	}
	return configuration
}

// checkAdopted returns nil if every webhook that should be adopted is parked, and has a current twin.
func (c *addonCluster) checkAdopted(ctx context.Context) error {
	if !c.adopts {
		return nil
	}
	client, err := cluster.NewClient(c.plane.Config)
	if err != nil {
		return err
	}
	for _, a := range addons() {
		if a.staysNative {
			continue
		}
		adoption, err := client.Adoption(ctx, a.name)
		if adoption == nil {
			return errors.Join(fmt.Errorf("there is no Adoption %s", a.name), err)
		}
		ready := meta.FindStatusCondition(adoption.Status.Conditions, api.Ready)
		if ready == nil || ready.Reason != string(api.Adopted) {
			return fmt.Errorf("%s is not adopted: %v", a.name, ready)
		}
		for typ, hooks := range a.hooks() {
			pair, err := client.Pair(ctx, typ, a.name)
			if err != nil {
				return err
			}
			if !pair.Current() || len(entries.Parks(pair.Original)) != len(hooks) {
				return fmt.Errorf("the %s configuration %s lacks a park or a current twin", typ, a.name)
			}
		}
	}
	return nil
}
