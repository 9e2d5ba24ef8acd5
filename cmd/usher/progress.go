package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// progress prints a line for each name that is done. Below those a terminal has
// one line that counts the seconds. A log is told now and then what is left.
type progress struct {
	out io.Writer
	// screen is nil unless out leads to a terminal. It takes control characters, so it gets no foreign text.
	screen      io.Writer
	total       int
	began       time.Time
	stopTicking func()

	mu   sync.Mutex
	left []string
	// drawn is the length of the terminal's last line.
	drawn int
}

func startProgress(out io.Writer, names []string) *progress {
	p := &progress{out: out, screen: screenOf(out), total: len(names), began: time.Now(), left: slices.Clone(names)}
	p.stopTicking = startTicking(p.screen, p.tick)
	return p
}

// startTicking calls tick often for a screen, and seldom if there is none. No call follows that of stop.
func startTicking(screen io.Writer, tick func()) (stop func()) {
	every := 10 * time.Second
	if screen != nil {
		every = 250 * time.Millisecond
	}
	stopped := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(every):
				tick()
			}
		}
	})
	return func() {
		close(stopped)
		ticking.Wait()
	}
}

func screenOf(out io.Writer) io.Writer {
	safe, _ := out.(terminal)
	file, isFile := safe.out.(*os.File)
	if !isFile {
		return nil
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return nil
	}
	return file
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	elapsed := time.Since(p.began).Truncate(time.Second)
	if p.screen == nil {
		fmt.Fprintf(p.out, "Waiting for %s (%s)\n", someOf(p.left), elapsed)
		return
	}
	eraseLine(p.screen, &p.drawn)
	p.drawn, _ = fmt.Fprintf(p.screen, "Waiting for %d of %d (%s)", len(p.left), p.total, elapsed)
}

// eraseLine clears the last line of a screen, which has the length drawn.
func eraseLine(screen io.Writer, drawn *int) {
	if *drawn > 0 {
		fmt.Fprint(screen, "\r", strings.Repeat(" ", *drawn), "\r")
		*drawn = 0
	}
}

func (p *progress) done(name, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	eraseLine(p.screen, &p.drawn)
	p.left = slices.DeleteFunc(p.left, func(other string) bool { return other == name })
	fmt.Fprintf(p.out, "[%d/%d] %s %s\n", p.total-len(p.left), p.total, name, oneLine(text))
}

func (p *progress) stop() {
	p.stopTicking()
	eraseLine(p.screen, &p.drawn)
}
