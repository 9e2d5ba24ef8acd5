package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A gateway's live heap is a few megabytes at rest and hundreds in a burst. Go's
// default lets it double between collections: too little at rest, where the
// collector then runs many times a second, and too much in a burst.
const (
	gcHeadroom   = 16 << 20
	minGCPercent = 15
	maxGCPercent = 200
)

// Thousands of reviews a second would fill that headroom so often that collecting took a tenth of the CPU.
// So a small heap may grow further, up to busyHeap, if that keeps collections gcInterval apart.
const (
	busyHeap   = 48 << 20
	gcInterval = 250 * time.Millisecond
)

// paceGC sets how far the heap may grow after each collection, unless GOGC is set.
func paceGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	since := time.Now()
	var allocatedBefore uint64
	var rate float64
	var afterCollection func(struct{})
	afterCollection = func(struct{}) {
		metrics.Read(samples)
		// The rate is that of at least a second, so that a moment's work does not count as load.
		if elapsed := time.Since(since); elapsed >= time.Second {
			allocated := samples[2].Value.Uint64()
			rate = float64(allocated-allocatedBefore) / elapsed.Seconds()
			since = time.Now()
			allocatedBefore = allocated
		}
		debug.SetGCPercent(gcPercent(float64(samples[0].Value.Uint64()+samples[1].Value.Uint64()+1), rate))
		runtime.AddCleanup(new(*int), afterCollection, struct{}{})
	}
	afterCollection(struct{}{})
}

// gcPercent is the GOGC for so many live bytes, in a process that allocates so many bytes a second.
func gcPercent(live, rate float64) int {
	usual := min(max(100*gcHeadroom/live, minGCPercent), maxGCPercent)
	busy := 100 * min(rate*gcInterval.Seconds(), busyHeap-live) / live
	return int(max(usual, busy))
}
