package server

import (
	"net/http"
	"sync/atomic"
)

// traffic counts the reviews that are under way, so that scans can give way to them.
type traffic struct{ underWay atomic.Int64 }

func (t *traffic) count(reviews http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.underWay.Add(1)
		defer t.underWay.Add(-1)
		reviews.ServeHTTP(w, r)
	})
}

func (t *traffic) busy() bool { return t.underWay.Load() > 0 }
