// Package manifest reads Kubernetes manifests as kubectl does: YAML or JSON,
// UTF-8 or UTF-16 with a byte order mark, several documents, and lists.
//
// It is stricter in two ways. usher's own objects may not repeat a key, and
// YAML aliases may add only [MaxExpansion] bytes to a manifest.
package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxExpansion is the most bytes that a manifest may grow by when it is read.
// A manifest that is larger than this may grow by its own size. It grows by its
// YAML aliases, and by the kind that a typed list gives to its items.
const MaxExpansion = 4 << 20

// maxListDepth is how deep lists may be nested. Each level reads its items once more.
const maxListDepth = 32

// Document is one object of a manifest.
type Document struct {
	File string
	// JSON is the object. It repeats no key.
	JSON []byte

	section *section
	path    []string // the keys and indices that lead from the top of the section to the object
}

// Parse returns the objects in a manifest, with lists opened and empty documents
// left out. The file's name is only used in errors.
func Parse(file string, data []byte) ([]Document, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	p := parser{room: max(MaxExpansion, len(text))}
	for s := range sections([]byte(lineEnds.Replace(string(text)))) {
		value, err := s.toJSON(&p.room)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if _, err := p.collect(Document{File: file, JSON: value, section: s}, maxListDepth); err != nil {
			return nil, err
		}
	}
	return p.documents, nil
}

// lineEnds makes every line end in a line feed. It also drops the byte order marks of files that were joined.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

type parser struct {
	documents []Document
	room      int // how many more bytes the manifest may grow by
}

// collect adds an object, or the items of a list, to the result. It reports whether any of them is usher's own.
func (p *parser) collect(d Document, depth int) (own bool, err error) {
	value := gjson.ParseBytes(d.JSON)
	switch {
	case value.Type == gjson.Null:
		return false, nil
	case value.IsArray() && depth > 0:
		return p.collectItems(d, header{items: value}, depth)
	case !value.IsObject():
		return false, fmt.Errorf("%s: not a Kubernetes object", d.Position(""))
	}
	h := readHeader(value)
	if !h.isList() {
		return h.isOwn(), p.add(d, h)
	}
	if depth == 0 {
		return false, fmt.Errorf("%s: lists are nested more than %d deep", d.Position(""), maxListDepth)
	}
	inside := d
	inside.path = append(slices.Clip(d.path), "items")
	own, err = p.collectItems(inside, h, depth)
	if err == nil && own {
		// With two lists joined into one, the items of the first would be lost.
		err = d.repeatedListKey()
	}
	return own, err
}

func (p *parser) collectItems(d Document, list header, depth int) (own bool, err error) {
	for i, item := range list.items.Array() {
		inner := Document{File: d.File, section: d.section}
		inner.path = slices.Concat(d.path, []string{strconv.Itoa(i)})
		inner.JSON, err = list.complete(item)
		if err != nil {
			return false, fmt.Errorf("%s: %w", inner.Position(""), err)
		}
		p.room -= len(inner.JSON) - len(item.Raw)
		if p.room < 0 {
			return false, fmt.Errorf("%s: %w", inner.Position(""), errTooManyItems)
		}
		found, err := p.collect(inner, depth-1)
		if err != nil {
			return false, err
		}
		own = own || found
	}
	return own, nil
}

var errTooManyItems = errors.New("the list has too many items without a kind; split it")

func (p *parser) add(d Document, h header) (err error) {
	if d.section.isJSON {
		d.JSON, err = reencode(d.JSON, h.isOwn())
		if err != nil {
			return fmt.Errorf("%s: %w", d.Position(""), err)
		}
	} else if h.isOwn() {
		err = d.repeatedKey()
		if err != nil {
			return err
		}
	}
	p.documents = append(p.documents, d)
	return nil
}

// Inner gives an object that is written inside this one, below these keys. Its positions are in the same file.
func (d Document) Inner(keys ...string) Document {
	value := gjson.ParseBytes(d.JSON)
	for _, key := range keys {
		value = value.Get(gjson.Escape(key))
	}
	return Document{File: d.File, JSON: []byte(value.Raw), section: d.section, path: slices.Concat(d.path, keys)}
}

// Kind is the object's kind.
func (d Document) Kind() string { return gjson.GetBytes(d.JSON, "kind").Str }

// APIVersion is the object's group and version.
func (d Document) APIVersion() string { return gjson.GetBytes(d.JSON, "apiVersion").Str }
