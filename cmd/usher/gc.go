package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A gateway's live heap is a few megabytes at rest and hundreds in a burst. Go's
// default lets it double between collections: too little at rest, where the
// collector then runs many times a second, and too much in a burst.
const (
	gcHeadroom   = 16 << 20
	minGCPercent = 15
	maxGCPercent = 200
)

// paceGC lets the heap grow by gcHeadroom between collections, within those bounds, unless GOGC is set.
func paceGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	var afterCollection func(struct{})
	afterCollection = func(struct{}) {
		metrics.Read(samples)
		live := float64(samples[0].Value.Uint64() + samples[1].Value.Uint64() + 1)
		debug.SetGCPercent(int(min(max(100*gcHeadroom/live, minGCPercent), maxGCPercent)))
		runtime.AddCleanup(new(*int), afterCollection, struct{}{})
	}
	afterCollection(struct{}{})
}
