package server

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usher-gateway/usher/routing"
)

func TestWhichConnectionsAFollowerCloses(t *testing.T) {
	const entry = "/mutate/a/g1-0a1b2c3d"
	for name, tc := range map[string]struct {
		path      string
		follower  bool
		perSecond int
		// least and most bound the closes in the last ten of twenty seconds.
		least, most int
	}{
		"now and then":     {entry, true, 1, 10, 10},
		"they keep coming": {entry, true, 100, 19, 21},
		"a heavy load":     {entry, true, 500, 0, 0},
		"the leader":       {entry, false, 1, 0, 0},
		"validators":       {"/validate/a/g1-0a1b2c3d", true, 1, 0, 0},
		"the bare path":    {"/mutate", true, 1, 0, 0},
		"a probe":          {routing.ProbePath, true, 1, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			handler := gather(http.NotFoundHandler(), func() bool { return tc.follower })
			closes := 0
			for i := range 20 * tc.perSecond {
				w := httptest.NewRecorder()
				handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, tc.path, http.NoBody))
				if w.Header().Get("Connection") == "close" && i >= 10*tc.perSecond {
					closes++
				}
				time.Sleep(time.Second / time.Duration(tc.perSecond))
			}
			if closes < tc.least || closes > tc.most {
				t.Errorf("%s: %d closes", name, closes)
			}
		})
	}
}
