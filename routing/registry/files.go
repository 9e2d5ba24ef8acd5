package registry

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
)

// pollInterval is how often the files are read. Polling sees every way of
// replacing a file, a ConfigMap's swap of symbolic links included.
const pollInterval = 250 * time.Millisecond

// Files is the source of the plugins in a file or folder.
type Files struct {
	path     string
	compiler *routing.Compiler
	loaded   [sha256.Size]byte // the state of the files at the last Load
	plugins  map[string]filePlugin
	failing  atomic.Bool
}

type filePlugin struct {
	*routing.Plugin
	file, position string
}

// NewFiles returns the source for a path. It reads nothing yet.
func NewFiles(path string, compiler *routing.Compiler) *Files {
	return &Files{path: path, compiler: compiler}
}

// Load reads the files and gives the plugins to serve. With an error, which
// names file, line, field and cause, they are the last good ones plus the
// changes in the good files: nothing is removed while any file is bad, because
// it may have been moved there.
func (f *Files) Load() ([]*routing.Plugin, error) {
	f.loaded = f.fingerprint()
	names, err := manifest.Files(f.path)
	errs := []error{err}
	next := map[string]filePlugin{}
	for _, name := range names {
		found, err := f.read(name)
		errs = append(errs, err)
		for _, p := range found {
			if first, taken := next[p.Name]; taken {
				errs = append(errs, fmt.Errorf("%s: metadata.name: %q is already defined at %s", p.position, p.Name, first.position))
				if last, ok := f.plugins[p.Name]; ok {
					next[p.Name] = last
				}
				continue
			}
			next[p.Name] = p
		}
	}
	if err = errors.Join(errs...); err != nil && f.plugins != nil {
		maps.Copy(f.plugins, next)
	} else {
		f.plugins = next
	}
	f.failing.Store(err != nil)
	plugins := make([]*routing.Plugin, 0, len(f.plugins))
	for _, p := range f.plugins {
		plugins = append(plugins, p.Plugin)
	}
	return plugins, err
}

// read gives all plugins of a file, or none and an error.
func (f *Files) read(name string) ([]filePlugin, error) {
	docs, err := manifest.ReadFile(name)
	if err != nil {
		return nil, err
	}
	// A shell's > empties a file long before the new text arrives.
	if info, err := os.Stat(name); err == nil && info.Size() == 0 &&
		slices.ContainsFunc(slices.Collect(maps.Values(f.plugins)), func(p filePlugin) bool { return p.file == name }) {
		return nil, fmt.Errorf("%s: is empty, as if half written; to remove its plugins, delete it or leave a comment in it", name)
	}
	var plugins []filePlugin
	var errs []error
	for _, doc := range docs {
		p, faults := Compile(f.compiler, doc, api.FromFile)
		errs = append(errs, doc.Error(faults))
		plugins = append(plugins, filePlugin{p, name, doc.Position("metadata.name")})
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return plugins, nil
}

// Failing reports whether the last Load had an error.
func (f *Files) Failing() bool { return f.failing.Load() }

// Watch loads the files into the registry whenever they have changed and then
// stood still for one poll, until ctx ends.
func (f *Files) Watch(ctx context.Context, registry *Registry, log *slog.Logger) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for previous := f.loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		current := f.fingerprint()
		if current == previous && current != f.loaded {
			plugins, err := f.Load()
			registry.Set(api.FromFile, plugins)
			if err != nil {
				log.Error("config is bad; its last good plugins stay in force", "error", err)
			} else {
				log.Info("config reloaded", "plugins", len(plugins))
			}
		}
		previous = current
	}
}

// fingerprint digests the names and contents of the files, and any error in reading them.
func (f *Files) fingerprint() [sha256.Size]byte {
	digest, buffer := sha256.New(), make([]byte, 4096)
	names, err := manifest.Files(f.path)
	fmt.Fprintln(digest, err)
	for _, name := range names {
		file, err := os.Open(name)
		if err == nil {
			_, err = io.CopyBuffer(digest, io.LimitReader(file, manifest.MaxBytes+1), buffer)
			file.Close()
		}
		fmt.Fprintln(digest, name, err)
	}
	return [sha256.Size]byte(digest.Sum(nil))
}
