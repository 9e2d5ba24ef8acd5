package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
)

// The bar's line must fit a terminal of 80 columns, because one that wraps cannot be erased.
const (
	barWidth  = 16
	lineWidth = 79
)

// scanBar shows how far a scan is: in the last line of a terminal, and now and then in a log.
type scanBar struct {
	out io.Writer
	// screen is nil unless out leads to a terminal.
	screen      io.Writer
	stopTicking func()

	mu       sync.Mutex
	progress crawl.Progress
	// began is when the present resource was begun.
	began time.Time
	drawn int
}

func startScanBar(out io.Writer) *scanBar {
	b := &scanBar{out: out, screen: screenOf(out)}
	b.stopTicking = startTicking(b.screen, b.tick)
	return b
}

func (b *scanBar) set(progress crawl.Progress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if progress.Position != b.progress.Position {
		b.began = time.Now()
	}
	b.progress = progress
}

func (b *scanBar) tick() {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.progress
	if p.Position == 0 {
		return
	}
	text := fmt.Sprint(p.Done)
	if p.Total > 0 {
		text += fmt.Sprint("/", p.Total)
	}
	text += fmt.Sprintf(" %.20s (%d of %d), %d found", resourceWord(p.Resource), p.Position, p.Resources, p.Findings)
	if p.Done > 0 && p.Total > p.Done {
		left := time.Duration(float64(time.Since(b.began)) * float64(p.Total-p.Done) / float64(p.Done))
		text += fmt.Sprintf(", %s left", left.Round(time.Second))
	}
	if b.screen == nil {
		fmt.Fprintln(b.out, "Scanning:", text)
		return
	}
	filled := min(barWidth*p.Done/max(p.Total, 1), barWidth)
	if p.Total == 0 {
		filled = 0
	}
	line := "[" + strings.Repeat("#", filled) + strings.Repeat("-", barWidth-filled) + "] " + text
	eraseLine(b.screen, &b.drawn)
	b.drawn, _ = fmt.Fprintf(b.out, "%.*s", lineWidth, line)
}

// resourceWord leaves out the group, for which the line has no room.
func resourceWord(resource string) string {
	name, _, _ := strings.Cut(oneLine(resource), ".")
	return name
}

// aside keeps the bar off the terminal while a function prints.
func (b *scanBar) aside(printing func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	eraseLine(b.screen, &b.drawn)
	printing()
}

func (b *scanBar) stop() {
	b.stopTicking()
	eraseLine(b.screen, &b.drawn)
}
