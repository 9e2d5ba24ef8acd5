package manifest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MaxBytes is the largest manifest that is read.
const MaxBytes = 16 << 20

// Files gives the path itself, or for a folder the .yaml, .yml and .json files
// in and below it, sorted. It follows symbolic links and leaves out hidden
// names, which is how a mounted ConfigMap must be read.
func Files(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		info, err := os.Stat(name)
		if err != nil { // a dangling link may have led to a folder of plugins
			return nil, err
		}
		if info.IsDir() {
			below, err := Files(name)
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		} else if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
			files = append(files, name)
		}
	}
	return files, nil
}

// Read parses the manifest in r.
func Read(name string, r io.Reader) ([]Document, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s: larger than the limit of %d MiB", name, MaxBytes>>20)
	}
	return Parse(name, data)
}

// ReadFile parses the manifest in a file.
func ReadFile(name string) ([]Document, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(name, f)
}
