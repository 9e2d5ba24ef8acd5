package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tidwall/sjson"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/usher-gateway/usher/gateway/admin/sample"
)

const (
	demoPace     = 700 * time.Millisecond
	demoDuration = time.Hour
)

// keepUp serves the console and sends varied reviews, until it is interrupted or an hour has passed.
func (d *demo) keepUp(options consoleOptions) error {
	ctx, cancel := context.WithTimeout(d.cmd.Context(), demoDuration)
	defer cancel()
	d.cmd.Println()
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		return runConsole(ctx, d.cmd, &target{server: d.gateway.AdminURL, dataDir: d.dir}, options)
	})
	running.Go(func() error {
		for {
			err := d.traffic()
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(demoPace):
			}
			if err != nil {
				return err
			}
		}
	})
	return running.Wait()
}

// traffic is one client's request, as the apiserver would pass it on.
func (d *demo) traffic() error {
	pick := func(choices ...string) string { return choices[rand.IntN(len(choices))] } //nolint:gosec // for show
	file := pick("pod.yaml", "pod.yaml", "pod.yaml", "pod.yaml", "bad-pod.yaml", "backup.yaml")
	object := demoObject(file)
	if file == "backup.yaml" {
		_, err := d.convert(object)
		return err
	}
	namespace := pick("shop-prod", "shop-staging", "search-prod", "billing-prod")
	prefix := pick("api-", "worker-", "web-")
	labels := pick(`{"logs":"ship"}`, `{"logs":"ship"}`, `{"team":"platform"}`, `{"app":"demo"}`)
	metadata := fmt.Appendf(nil, `{"generateName":%q,"namespace":%q,"labels":%s}`, prefix, namespace, labels)
	object, err := sjson.SetRawBytes(object, "metadata", metadata)
	if err != nil {
		return err
	}
	user := authenticationv1.UserInfo{Username: "system:serviceaccount:" + namespace + ":deployer"}
	options := sample.Options{User: user}
	_, mutateErr := d.admit("/mutate", object, options)
	_, validateErr := d.admit("/validate", object, options)
	return errors.Join(mutateErr, validateErr)
}
