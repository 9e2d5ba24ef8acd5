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
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
	"github.com/usher-gateway/usher/routing"
)

// pollInterval is how often the files are read. Polling sees every way of
// replacing a file, a ConfigMap's swap of symbolic links included.
const pollInterval = 250 * time.Millisecond

// Files is the source of the plugins in a file or folder. It reads their overrides too.
type Files struct {
	// Overrides gets those of the files at each Load. It may be nil.
	Overrides *routing.Overrides

	path     string
	compiler *routing.Compiler
	log      *slog.Logger
	watching sync.WaitGroup
	loaded   [sha256.Size]byte // the state of the files at the last Load
	plugins  map[string]filePlugin
	// overrides has the last good ones of each file.
	overrides map[string][]fileOverride
	failing   atomic.Bool
}

type filePlugin struct {
	plugin         *routing.Plugin
	file, position string
}

// NewFiles returns the source for a path. It reads nothing yet.
func NewFiles(path string, compiler *routing.Compiler, log *slog.Logger) *Files {
	return &Files{path: path, compiler: compiler, log: log}
}

// Name is api.FromFile.
func (*Files) Name() api.Origin { return api.FromFile }

// Open fails if any file is bad. Later, a bad file leaves its last good plugins in force.
func (f *Files) Open(ctx context.Context, publish func([]*routing.Plugin)) error {
	plugins, err := f.Load()
	if err != nil {
		return err
	}
	publish(plugins)
	f.watching.Go(func() { f.watch(ctx, publish) })
	return nil
}

// Wait returns when the files are no longer watched.
func (f *Files) Wait() { f.watching.Wait() }

// Load reads the files and gives the plugins to serve. An error names file, line,
// field and cause. The plugins that come with an error are the last good ones,
// plus the changes in the good files. No plugin is removed while any file is
// bad, because it may have been moved to that file.
func (f *Files) Load() ([]*routing.Plugin, error) {
	f.loaded = f.fingerprint()
	names, err := manifest.Files(f.path)
	errs := []error{err}
	next := map[string]filePlugin{}
	overrides := map[string][]fileOverride{}
	if err != nil {
		maps.Copy(overrides, f.overrides)
	}
	for _, name := range names {
		found, foundOverrides, err := f.read(name)
		errs = append(errs, err)
		overrides[name] = foundOverrides
		if err != nil {
			overrides[name] = f.overrides[name]
		}
		for _, p := range found {
			name := p.plugin.Name
			first, taken := next[name]
			last, known := f.plugins[name]
			if !taken && known && last.plugin.Spec.Type != p.plugin.Spec.Type {
				errs = append(errs, fmt.Errorf("%s: %w", p.position, TypeChange(p.plugin)))
				next[name] = last
				continue
			}
			if !taken {
				next[name] = p
				continue
			}
			errs = append(errs,
				fmt.Errorf("%s: metadata.name: %q is already defined at %s", p.position, name, first.position))
			if known {
				next[name] = last
			}
		}
	}
	err = errors.Join(append(errs, f.setOverrides(overrides))...)
	if err != nil && f.plugins != nil {
		maps.Copy(f.plugins, next)
	} else {
		f.plugins = next
	}
	f.failing.Store(err != nil)
	plugins := make([]*routing.Plugin, 0, len(f.plugins))
	for _, p := range f.plugins {
		plugins = append(plugins, p.plugin)
	}
	return plugins, err
}

// read gives all plugins and overrides of a file, or none and an error.
func (f *Files) read(name string) ([]filePlugin, []fileOverride, error) {
	docs, err := manifest.ReadFile(name)
	if err != nil {
		return nil, nil, err
	}
	// A shell's > empties a file long before the new text arrives.
	if info, err := os.Stat(name); err == nil && info.Size() == 0 && f.definesAnything(name) {
		return nil, nil, fmt.Errorf(
			"%s: is empty, as if half written; to remove what it had, delete it or leave a comment in it", name)
	}
	var plugins []filePlugin
	var overrides []fileOverride
	var errs []error
	for _, doc := range docs {
		if doc.Kind() == api.OverrideKind {
			override, err := f.readOverride(doc)
			errs = append(errs, err)
			overrides = append(overrides, override)
			continue
		}
		p, invalid := Compile(f.compiler, doc, api.FromFile)
		errs = append(errs, doc.Error(invalid))
		plugins = append(plugins, filePlugin{p, name, doc.Position("metadata.name")})
	}
	if err := errors.Join(errs...); err != nil {
		return nil, nil, err
	}
	return plugins, overrides, nil
}

func (f *Files) definesAnything(file string) bool {
	for _, p := range f.plugins {
		if p.file == file {
			return true
		}
	}
	return len(f.overrides[file]) > 0
}

// Failing reports whether the last Load had an error.
func (f *Files) Failing() bool { return f.failing.Load() }

// watch loads the files whenever they have changed and then stayed the same for one poll.
func (f *Files) watch(ctx context.Context, publish func([]*routing.Plugin)) {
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
			publish(plugins)
			if err != nil {
				f.log.Error("config is bad; its last good plugins stay in force", "error", err)
			} else {
				f.log.Info("config reloaded", "plugins", len(plugins))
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
