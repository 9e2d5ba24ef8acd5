package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// podsPerWrite keeps a transaction of 10 kB Pods within etcd's limits.
const podsPerWrite = 100

// StorePods writes count Pods straight into etcd, which is many times faster than creating them. They pass no
// admission, and each needs a namespace and a name. It returns once the apiserver lists them.
func (c *ControlPlane) StorePods(ctx context.Context, count int, pod func(i int) *corev1.Pod) error {
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	for first := 0; first < count; first += podsPerWrite {
		var puts []any
		for i := first; i < min(first+podsPerWrite, count); i++ {
			p := pod(i)
			p.APIVersion, p.Kind = "v1", "Pod"
			p.UID, p.CreationTimestamp = uuid.NewUUID(), metav1.Now()
			value, err := runtime.Encode(encoder, p)
			if err != nil {
				return err
			}
			key := []byte("/registry/pods/" + p.Namespace + "/" + p.Name)
			puts = append(puts, map[string]any{"requestPut": map[string]any{"key": key, "value": value}})
		}
		if _, err := c.callEtcd(ctx, "kv/txn", map[string]any{"success": puts}); err != nil {
			return err
		}
	}
	return Eventually(ctx, func() error {
		_, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}

// Compact drops etcd's history, as the apiserver does every five minutes. That ends all continue tokens, though
// an apiserver that pages from its cache notices only within 15 seconds.
func (c *ControlPlane) Compact(ctx context.Context) error {
	put := func(key, value string) (gjson.Result, error) {
		return c.callEtcd(ctx, "kv/put", map[string]any{"key": []byte(key), "value": []byte(value)})
	}
	answer, err := put("rig", "a revision that is newer than every token")
	if err != nil {
		return err
	}
	revision := answer.Get("header.revision").String()
	if _, err := put("compact_rev_key", revision); err != nil { // Apiservers watch this key.
		return err
	}
	_, err = c.callEtcd(ctx, "kv/compaction", map[string]any{"revision": revision})
	return err
}

// callEtcd uses etcd's JSON gateway.
func (c *ControlPlane) callEtcd(ctx context.Context, method string, request any) (gjson.Result, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return gjson.Result{}, err
	}
	url := c.args[slices.Index(c.args, "--etcd-servers")+1] + "/v3/" + method
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	response, err := http.DefaultClient.Do(post)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("etcd's %s: %s", method, answer)
	}
	return gjson.ParseBytes(answer), err
}
