package dispatch

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-gateway/usher/gateway/dispatch/review"
	"github.com/usher-gateway/usher/gateway/dispatch/verdict"
	"github.com/usher-gateway/usher/gateway/observe/decision"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing"
)

const (
	// A chunk is full when it has chunkObjects objects, or at least chunkBytes bytes.
	chunkObjects = 500
	chunkBytes   = 1 << 20
	// parallelChunks is how many chunks of one list are converted at once.
	parallelChunks = 4
)

// chunk is the objects of one call to a converter. They all have the same kind and version.
type chunk struct {
	converter *routing.Plugin
	objects   []review.Object
	// indexes are the places of the objects in the whole list.
	indexes []int
	bytes   int
}

func (ch *chunk) full() bool { return len(ch.objects) == chunkObjects || ch.bytes >= chunkBytes }

func (ch *chunk) add(index int, object review.Object) {
	ch.objects = append(ch.objects, object)
	ch.indexes = append(ch.indexes, index)
	ch.bytes += len(object.Raw)
}

// Convert has the converters in the route's table convert a list of objects. It replaces the objects in
// conversion.Objects, and returns when all calls are over.
func (d *Dispatcher) Convert(
	ctx context.Context, route *routing.Route, conversion *review.Conversion, options Options,
) (result *Result) {
	options.Phase = api.Conversion
	r := d.newRequest(ctx, route, options)
	result = &Result{Record: r.record, request: r}
	defer result.seal()

	r.recordConversion(conversion)
	result.Err = r.convert(ctx, conversion)
	if result.Err != nil {
		r.record.Code = http.StatusInternalServerError
		return result
	}
	result.Converted = conversion.Objects
	return result
}

// convert splits the list into chunks, and converts them in parallel. The first failure ends it.
func (r *request) convert(ctx context.Context, conversion *review.Conversion) error {
	chunks, err := r.split(conversion)
	if err != nil {
		r.record.Error = clipText(err.Error())
		return err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelChunks)
	for _, ch := range chunks {
		c := r.addCall(ch.converter, nil, decision.Ordinary)
		group.Go(func() error {
			r.convertChunk(groupCtx, c, ch, conversion)
			if c.err == nil {
				c.record.Outcome = decision.Allowed
				return nil
			}
			// A call that was cancelled because another chunk failed has not failed itself.
			cancelled := c.dropped() && ctx.Err() == nil && groupCtx.Err() != nil
			if !cancelled {
				c.record.Outcome = decision.Failed
				c.record.Cause = c.err.Cause
				c.record.Detail = clipText(c.err.Detail)
			}
			from := api.GroupVersionKind(ch.objects[0].GVK)
			failure := verdict.Failed(c.plugin.Name, c.err).Text()
			return fmt.Errorf("plugin %q, converting %s to %s, %s", c.plugin.Name, from, conversion.Desired, failure)
		})
	}
	return group.Wait()
}

// split sorts the objects into chunks by their source version. It leaves out those that have the desired version.
func (r *request) split(conversion *review.Conversion) ([]*chunk, error) {
	var chunks []*chunk
	filling := map[schema.GroupVersionKind]*chunk{}
	for i, object := range conversion.Objects {
		if object.GVK.GroupVersion() == conversion.Desired {
			continue
		}
		ch := filling[object.GVK]
		if ch == nil || ch.full() {
			converter, err := findConverter(r.route, object.GVK, conversion.Desired)
			if err != nil {
				return nil, err
			}
			ch = &chunk{converter: converter}
			filling[object.GVK] = ch
			chunks = append(chunks, ch)
		}
		ch.add(i, object)
	}
	return chunks, nil
}

func findConverter(
	route *routing.Route, from schema.GroupVersionKind, to schema.GroupVersion,
) (*routing.Plugin, error) {
	if from.Group == to.Group {
		if p := route.Table.Converter(metav1.GroupVersionKind(from), to.Version); p != nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("usher has no plugin that converts %s to %s", api.GroupVersionKind(from), to)
}

// convertChunk makes the call for one chunk, and puts the converted objects in their places in the list.
func (r *request) convertChunk(ctx context.Context, c *call, ch *chunk, conversion *review.Conversion) {
	c.began = time.Now() // The chunk may have waited for others.
	defer r.endCall(c)
	ctx = r.beginSpan(ctx, c)
	part := review.Conversion{Desired: conversion.Desired, Objects: ch.objects}
	var converted []review.Object
	converted, c.record.Retries, c.err = r.dispatcher.pool.Convert(ctx, c.plugin, part, r.room)
	for i, object := range converted {
		conversion.Objects[ch.indexes[i]] = object
	}
}
