package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// profile saves CPU profiles of the apiservers until end is called, if -profile names a folder.
// An apiserver must be told a profile's length in advance, so each gives a series of files, ROW.SIDE.N.pprof.
// "go tool pprof" adds up the files that it is given.
func (b *bench) profile(ctx context.Context, row string, clusters ...*addonCluster) (end func() error) {
	if b.profiles == "" {
		return func() error { return nil }
	}
	row = regexp.MustCompile(`\W+`).ReplaceAllString(strings.ToLower(row), "-")
	var ended atomic.Bool
	var saving errgroup.Group
	for _, c := range clusters {
		saving.Go(func() error {
			if err := os.MkdirAll(b.profiles, 0o750); err != nil {
				return err
			}
			for n := 0; !ended.Load(); n++ {
				data, err := c.plane.Client.Discovery().RESTClient().Get().
					AbsPath("/debug/pprof/profile").Param("seconds", "10").DoRaw(ctx)
				if err != nil {
					return err
				}
				path := filepath.Join(b.profiles, fmt.Sprintf("%s.%s.%d.pprof", row, c.name, n))
				if err := os.WriteFile(path, data, 0o600); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return func() error {
		ended.Store(true)
		return saving.Wait()
	}
}
