package crawl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/usher-gateway/usher/gateway/admin/scan"
)

const (
	// A page is to have about pageBytes. The first has few objects, because their size is not known yet.
	pageBytes = 2 << 20
	firstPage = 20
	// maxRestarts is how often a list may begin again before it has given a new object.
	maxRestarts = 3
)

// pages reads one list. Each object that exists all the while is given once.
type pages struct {
	server    *apiserver
	resource  scan.Resource
	namespace string
	limit     int
	maxLimit  int

	token     string
	remaining *int64
	over      bool

	// last is the key of the latest object. Lists are in the order of their keys, unless unordered is set.
	last      string
	unordered bool
	// restarts is above 0 while the list gives objects for the second time.
	restarts int
}

func (a *apiserver) pages(resource scan.Resource, namespace string, size int) *pages {
	return &pages{server: a, resource: resource, namespace: namespace, limit: min(size, firstPage), maxLimit: size}
}

// left estimates the objects after the latest page.
func (p *pages) left() int { return int(ptr.Deref(p.remaining, 0)) }

// next gives the next page, which may be empty.
func (p *pages) next(ctx context.Context) ([]json.RawMessage, error) {
	var page struct {
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	var size int
	err := retry(ctx, func() error {
		request := p.server.get(p.resource, p.namespace).Param("limit", strconv.Itoa(p.limit))
		if p.token != "" {
			request.Param("continue", p.token)
		}
		body, err := bodyOf(request.Do(ctx))
		if err != nil {
			return err
		}
		size = len(body)
		return json.Unmarshal(body, &page)
	})
	switch {
	case hasCode(err, http.StatusGone) && p.token != "":
		return nil, p.resume(err)
	case unanswered(err) || apierrors.IsUnauthorized(err):
		return nil, lostError{fmt.Errorf("the apiserver does not answer: %w", err)}
	case err != nil:
		return nil, err
	}
	p.token, p.remaining = page.Metadata.Continue, page.Metadata.RemainingItemCount
	p.over = p.token == ""
	if len(page.Items) > 0 {
		p.limit = min(max(pageBytes*len(page.Items)/size, 1), p.maxLimit)
	}
	return slices.DeleteFunc(page.Items, p.repeats), nil
}

// resume goes on after the token has expired. The apiserver sends a new one, for the same key in the present state.
// If a server sends none, the list begins again, and its objects are passed over up to the last key.
func (p *pages) resume(expired error) error {
	status, _ := errors.AsType[*apierrors.StatusError](expired)
	renewed := status.ErrStatus.Continue
	if renewed != "" && renewed != p.token {
		p.token = renewed
		return nil
	}
	if p.unordered || p.restarts == maxRestarts {
		return expired
	}
	p.token = ""
	p.restarts++
	return nil
}

// repeats reports whether an object has been given before. It must see the objects in their order.
func (p *pages) repeats(object json.RawMessage) bool {
	ref := refOf(p.resource, object)
	key := ref.Namespace + "/" + ref.Name
	if key <= p.last && p.restarts > 0 {
		return true
	}
	p.unordered = p.unordered || key <= p.last
	p.last = key
	p.restarts = 0
	return false
}
