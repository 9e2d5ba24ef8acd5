package adoption

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/controller/configuration"
	"github.com/usher-gateway/usher/routing"
	"github.com/usher-gateway/usher/routing/adopt"
	"github.com/usher-gateway/usher/routing/entries"
)

const (
	// connectEvery is how often usher connects to a server that has passed its trial, or has only begun to fail.
	connectEvery = 2 * time.Second
	// giveUpAfter is how long an adopted webhook may be out of usher's reach. retryEvery is for the time after that.
	giveUpAfter = 20 * time.Second
	retryEvery  = 10 * time.Second
	tick        = 50 * time.Millisecond
	// handBackAhead is how long before the end of its override a webhook that usher cannot call goes back to native.
	// The apiserver may be able to call it, and must do so from that end on.
	handBackAhead = 5 * time.Second
)

// Caller reaches webhooks as the gateway does. The plugins are those of one configuration at one server.
type Caller interface {
	// Try makes trial calls, and gives an error unless the server gives a real answer.
	Try(context.Context, []*routing.Plugin) error
	// Connect makes one connection.
	Connect(context.Context, *routing.Plugin) error
}

// trials finds out, in the background, whether usher can call the webhooks that are to be adopted.
type trials struct {
	caller  Caller
	excused func(*routing.Plugin, time.Time) bool

	mu sync.Mutex
	// servers has those of each pair, by their base URL.
	servers map[configuration.Key]map[string]*server
}

type server struct {
	plugins []*routing.Plugin
	// passed says that it has answered a trial call, and that no connection has failed since.
	passed bool
	// problem is set, and failing is the start of the first check that failed, while it cannot be reached.
	problem string
	failing time.Time
	// spared are the plugins that are adopted in spite of the problem, because of an override.
	spared []*routing.Plugin
	// neverServed says that the problem is older than its entries, so it gets no time to recover either.
	neverServed bool

	// edited says that its address or CA has changed since the problem was noted.
	edited   bool
	next     time.Time
	checking bool
}

func newTrials(caller Caller, excused func(*routing.Plugin, time.Time) bool) *trials {
	return &trials{caller: caller, excused: excused, servers: map[configuration.Key]map[string]*server{}}
}

// needed reports whether a webhook's answers count for any request, or soon will.
func (t *trials) needed(p *routing.Plugin) bool {
	return !t.excused(p, time.Now()) || !t.excused(p, time.Now().Add(handBackAhead))
}

// check gives the webhooks that may have an entry in the twin, or says why the pair must stay native.
// It has the pair's servers watched from now on, and never waits for them.
func (t *trials) check(pair entries.Pair, plugins []*routing.Plugin) (ready []*routing.Plugin, obstacle string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	servers := t.follow(configuration.Key{Type: pair.Type, Name: pair.Name}, plugins)
	for _, p := range plugins {
		s := servers[entries.BaseURL(p.Spec.ClientConfig)]
		// A webhook that has no entry runs before those that have one, so it gets no time to recover.
		inForce := pair.Entry(p.Adopted.Webhook) != nil && !pair.Leaving()
		s.neverServed = s.problem != "" && (s.neverServed || !inForce)
		switch {
		case s.problem != "" && !t.needed(p):
			s.spared = append(s.spared, p)
			ready = append(ready, p)
		case s.problem != "" && (!inForce || s.neverServed || time.Since(s.failing) >= giveUpAfter):
			return nil, s.problem
		case s.passed || pair.Entry(p.Adopted.Webhook) != nil:
			ready = append(ready, p)
		}
	}
	return ready, ""
}

// follow makes these plugins' servers those of a pair. What is known of a server stays through an edit.
func (t *trials) follow(key configuration.Key, plugins []*routing.Plugin) map[string]*server {
	byURL := map[string][]*routing.Plugin{}
	for _, p := range plugins {
		url := entries.BaseURL(p.Spec.ClientConfig)
		byURL[url] = append(byURL[url], p)
	}
	if t.servers[key] == nil {
		t.servers[key] = map[string]*server{}
	}
	servers := t.servers[key]
	maps.DeleteFunc(servers, func(url string, _ *server) bool { return byURL[url] == nil })
	for url, theirs := range byURL {
		if servers[url] == nil {
			servers[url] = new(server)
		}
		s := servers[url]
		if !s.passed && len(s.plugins) > 0 && s.plugins[0].Endpoint != theirs[0].Endpoint {
			s.next = time.Time{} // a controller may have filled in the CA
			s.edited = true
		}
		s.plugins, s.spared = theirs, nil
	}
	return servers
}

func (t *trials) forget(pair entries.Pair) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.servers, configuration.Key{Type: pair.Type, Name: pair.Name})
}

// run makes the checks that are due, until ctx ends. It passes on the name of each pair for which there is news.
func (t *trials) run(ctx context.Context, changed func(name string)) {
	var running sync.WaitGroup
	defer running.Wait()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		for key, servers := range t.servers {
			for _, s := range servers {
				if slices.ContainsFunc(s.spared, t.needed) {
					s.spared = nil
					changed(key.Name)
				}
				if s.checking || time.Now().Before(s.next) {
					continue
				}
				s.checking = true
				before := *s
				running.Go(func() {
					if t.examine(ctx, s, before) {
						changed(key.Name)
					}
				})
			}
		}
		t.mu.Unlock()
	}
}

// examine checks a server, and reports whether the reconciler should look at the result.
func (t *trials) examine(ctx context.Context, s *server, before server) bool {
	began := time.Now()
	var err error
	if before.passed {
		err = t.caller.Connect(ctx, before.plugins[0])
	} else {
		err = t.caller.Try(ctx, before.plugins)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.checking = false
	s.passed = err == nil
	s.next = began.Add(connectEvery)
	switch {
	case err == nil:
		s.problem = ""
	case s.problem == "":
		s.failing = began
	case time.Since(s.failing) > giveUpAfter:
		s.next = began.Add(retryEvery)
	}
	// An error's text can differ each time, by a port or the clock, and the status repeats it.
	if err != nil && (s.problem == "" || before.edited) {
		s.problem = fmt.Sprintf("%s %v", adopt.CannotCall, err)
		s.edited = false
	}
	return !s.passed || !before.passed
}
