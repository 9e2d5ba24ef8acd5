package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/usher-gateway/usher/deploy/rig"
)

// side is one way of doing some work.
type side struct {
	name string
	// do makes one request and checks its answer.
	do func(context.Context) error
	// prepare, if it is set, runs before each turn that counts. It is not measured.
	prepare func(context.Context) error
	// apiserver and gateways are the processes whose CPU counts. Either may be nil.
	apiserver *rig.Process
	gateways  []*rig.Process
	// received, if it is set, returns how many calls the plugins have received so far.
	received func() int64
	// metrics is the URL of usher's metrics port. If it is empty, a turn has no figures from there.
	metrics string
	turns   []turn
}

// turn is one side's part of a round. CPU, memory and calls are per request.
type turn struct {
	times                    []time.Duration // sorted
	elapsed                  time.Duration
	apiserverCPU, gatewayCPU float64 // in seconds
	allocated                float64 // in bytes
	calls, wasted            float64 // as usher counts them
	received                 float64 // calls, as the plugins count them
}

// load is the number of clients in a turn, and the number of requests that they send together.
type load struct{ clients, requests int }

// alternate warms the sides up with one turn each, and then measures them.
func (b *bench) alternate(ctx context.Context, name string, l load, sides ...*side) error {
	fmt.Fprintln(os.Stderr, "measuring:", name)
	err := b.warmUp(ctx, l, sides...)
	if err == nil {
		err = b.measure(ctx, b.rounds, l, sides...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// warmUp gives each side a turn that does not count.
func (b *bench) warmUp(ctx context.Context, l load, sides ...*side) error {
	for _, s := range sides {
		if _, err := s.take(ctx, b.scaled(l)); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// measure lets the sides take turns. Each round begins with another side.
func (b *bench) measure(ctx context.Context, rounds int, l load, sides ...*side) error {
	for round := range rounds {
		for i := range sides {
			s := sides[(i+round+1)%len(sides)]
			if err := s.record(ctx, b.scaled(l)); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}

func (b *bench) scaled(l load) load {
	return load{l.clients, max(int(float64(l.requests)*b.scale), l.clients)}
}

// rest sleeps, for a shorter time if the run is scaled down.
func (b *bench) rest(d time.Duration) { time.Sleep(time.Duration(min(b.scale, 1) * float64(d))) }

// record takes a turn that counts.
func (s *side) record(ctx context.Context, l load) error {
	if s.prepare != nil {
		if err := s.prepare(ctx); err != nil {
			return err
		}
	}
	t, err := s.take(ctx, l)
	s.turns = append(s.turns, t)
	return err
}

func (s *side) take(ctx context.Context, l load) (turn, error) {
	before, err := scrape(ctx, s.metrics)
	if err != nil {
		return turn{}, err
	}
	t := turn{times: make([]time.Duration, l.requests)}
	apiserverBefore, gatewayBefore := cpu(s.apiserver), cpu(s.gateways...)
	receivedBefore := s.receivedCalls()
	var next atomic.Int64
	clients, clientCtx := errgroup.WithContext(ctx)
	began := time.Now()
	for range l.clients {
		clients.Go(func() error {
			for {
				i := int(next.Add(1)) - 1
				if i >= l.requests {
					return nil
				}
				sent := time.Now()
				if err := s.do(clientCtx); err != nil {
					return err
				}
				t.times[i] = time.Since(sent)
			}
		})
	}
	if err := clients.Wait(); err != nil {
		return t, err
	}
	n := float64(l.requests)
	t.elapsed = time.Since(began)
	t.apiserverCPU = (cpu(s.apiserver) - apiserverBefore) / n
	t.gatewayCPU = (cpu(s.gateways...) - gatewayBefore) / n
	t.received = (s.receivedCalls() - receivedBefore) / n
	slices.Sort(t.times)
	after, err := scrape(ctx, s.metrics)
	rise := func(parts ...string) float64 { return (after.sum(parts...) - before.sum(parts...)) / n }
	t.allocated = rise("go_memstats_alloc_bytes_total")
	t.calls = rise("usher_plugin_calls_total")
	t.wasted = rise("usher_plugin_calls_total", `outcome="discarded"`)
	return t, err
}

func (s *side) receivedCalls() float64 {
	if s.received == nil {
		return 0
	}
	return float64(s.received())
}

// cpu is the seconds that the processes and their children have used. A nil process has used none.
func cpu(processes ...*rig.Process) (seconds float64) {
	for _, p := range processes {
		if p == nil {
			continue
		}
		all, _ := procfs.AllProcs()
		for _, proc := range all {
			if stat, err := proc.Stat(); err == nil && (stat.PID == p.PID() || stat.PPID == p.PID()) {
				seconds += stat.CPUTime()
			}
		}
	}
	return seconds
}

// exposition is a page of Prometheus metrics.
type exposition string

func scrape(ctx context.Context, url string) (exposition, error) {
	if url == "" {
		return "", nil
	}
	page, err := get(ctx, url+"/metrics")
	return exposition(page), err
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}

// sum adds up the series whose lines have all the parts.
func (e exposition) sum(parts ...string) (total float64) {
	for line := range strings.Lines(string(e)) {
		lacks := func(part string) bool { return !strings.Contains(line, part) }
		if !strings.HasPrefix(line, "#") && !slices.ContainsFunc(parts, lacks) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			total += value
		}
	}
	return total
}

// A figure is something measured in a turn.
type figure func(turn) float64

func p50(t turn) float64           { return t.times[len(t.times)/2].Seconds() * 1000 }
func p99(t turn) float64           { return t.times[len(t.times)*99/100].Seconds() * 1000 }
func throughput(t turn) float64    { return float64(len(t.times)) / t.elapsed.Seconds() }
func apiserverCPU(t turn) float64  { return t.apiserverCPU * 1000 }
func gatewayCPU(t turn) float64    { return t.gatewayCPU * 1000 }
func allocated(t turn) float64     { return t.allocated / (1 << 20) }
func wastedShare(t turn) float64   { return 100 * t.wasted / max(t.calls, 1) }
func receivedCalls(t turn) float64 { return t.received }

func meanTime(t turn) float64 {
	var total time.Duration
	for _, d := range t.times {
		total += d
	}
	return total.Seconds() * 1000 / float64(len(t.times))
}

// mean returns the mean of a figure over the side's turns.
func (s *side) mean(of figure) (mean float64) {
	for _, t := range s.turns {
		mean += of(t) / float64(len(s.turns))
	}
	return mean
}

// median returns the median of a figure over the side's turns.
func (s *side) median(of figure) float64 {
	values := make([]float64, len(s.turns))
	for i, t := range s.turns {
		values[i] = of(t)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// ratio is one side's figure divided by another side's. It is computed for each round.
type ratio struct{ median, low, high float64 }

func (s *side) over(base *side, of figure) ratio {
	values := make([]float64, len(s.turns))
	for i := range values {
		values[i] = of(s.turns[i]) / of(base.turns[i])
	}
	slices.Sort(values)
	return ratio{values[len(values)/2], values[0], values[len(values)-1]}
}

func (r ratio) String() string { return fmt.Sprintf("%.2f× (%.2f–%.2f)", r.median, r.low, r.high) }
