package cases

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/manifest"
)

// Load reads the cases in files, and in and below folders. It passes over other objects, but not over one that
// looks like a case. Each path must have a case. The error names every mistake, with its file, line and field.
func Load(paths ...string) ([]*Case, error) {
	l := &loader{found: map[string]bool{}, uses: map[string]int{}, inputs: map[string]manifest.Document{}}
	for _, path := range paths {
		files, err := manifest.Files(path)
		found := false
		for _, file := range files {
			found = l.readFile(file) || found
		}
		if err == nil && !found {
			err = fmt.Errorf("%s: holds no %s in a .yaml, .yml or .json file", path, Kind)
		}
		l.errs = append(l.errs, err)
	}
	if err := errors.Join(l.errs...); err != nil {
		return nil, err
	}
	for _, c := range l.cases {
		if object := c.expect.object; object != nil && object.file != "" {
			c.expect.shared = l.uses[realPath(object.file)] > 1
		}
	}
	return l.cases, nil
}

// loader gathers cases. Its maps are by the real paths of files.
type loader struct {
	cases []*Case
	errs  []error
	// found says of each file that has been read whether it may have a case.
	found map[string]bool
	// uses counts how often the cases name a file.
	uses   map[string]int
	inputs map[string]manifest.Document
}

// readFile adds the cases of a file, once. It reports whether there are any, or may be.
func (l *loader) readFile(file string) bool {
	key := realPath(file)
	if found, read := l.found[key]; read {
		return found
	}
	docs, err := manifest.ReadFile(file)
	l.errs = append(l.errs, err)
	docs = slices.DeleteFunc(docs, func(doc manifest.Document) bool { return !looksLikeACase(doc) })
	l.found[key] = err != nil || len(docs) > 0

	taken := map[string]int{}
	for _, doc := range docs {
		c, err := l.readCase(doc)
		if err != nil {
			l.errs = append(l.errs, err)
			continue
		}
		name := c.Name
		for taken[c.Name] > 0 {
			taken[name]++
			c.Name = fmt.Sprintf("%s #%d", name, taken[name])
		}
		taken[c.Name]++
		l.cases = append(l.cases, c)
	}
	return l.found[key]
}

// looksLikeACase is true for a case even if its kind, its apiVersion or its expect is misspelt or missing.
func looksLikeACase(doc manifest.Document) bool {
	has := func(key string) bool { return gjson.GetBytes(doc.JSON, key).Exists() }
	return strings.EqualFold(doc.Kind(), Kind) || has("expect") || has("object") && !has("metadata") ||
		isUshers(doc) && !slices.Contains(ushersKinds, doc.Kind())
}

func isUshers(doc manifest.Document) bool { return strings.HasPrefix(doc.APIVersion(), api.Group+"/") }

// input reads the object or the old object of a case. Many cases may share its file, which is read once.
func (l *loader) input(doc manifest.Document, key string) (manifest.Document, field.ErrorList) {
	from, errs := sourceOf(doc, key)
	if len(errs) > 0 || from.file == "" {
		return from.inline, errs
	}
	l.use(from)
	if object, read := l.inputs[realPath(from.file)]; read {
		return object, nil
	}
	object, err := from.read()
	if err != nil {
		return object, field.ErrorList{invalid(field.NewPath(key), err.Error())}
	}
	l.inputs[realPath(from.file)] = object
	return object, nil
}

func (l *loader) use(s source) {
	if s.file != "" {
		l.uses[realPath(s.file)]++
	}
}

// realPath is equal for all names of one file. The file and its folders need not exist.
func realPath(file string) string {
	file, _ = filepath.Abs(file) // It fails only without a working directory, and then so does reading.
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		return resolved
	}
	if folder := filepath.Dir(file); folder != file {
		return filepath.Join(realPath(folder), filepath.Base(file))
	}
	return file
}
