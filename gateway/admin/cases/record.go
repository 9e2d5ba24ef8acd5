package cases

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"
	yamlnode "go.yaml.in/yaml/v3"

	"github.com/usher-gateway/usher/plugins/manifest"
)

// record writes the final object into the file that the case expects it in. It loses nothing that a person wrote,
// but for the earlier object.
func (t *trial) record(file string, final object) error {
	if err := t.mayRecord(file); err != nil {
		return err
	}
	earlier, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	text, err := encodeOver(earlier, final, strings.EqualFold(filepath.Ext(file), ".json"))
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	docs, err := manifest.Parse(file, text)
	if err != nil || len(docs) != 1 {
		return errors.Join(errors.New("the object would not be read back as one object"), err)
	}
	if diff, err := t.differences(docs[0], final); err != nil || diff != "" {
		return errors.Join(errors.New("the object would not be read back as it is; try a .json file"), err)
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return err
	}
	return renameio.WriteFile(realPath(file), text, 0o644)
}

func (t *trial) mayRecord(file string) error {
	if file == "" {
		return errors.New("usher never rewrites a case; edit the object, or put the name of a file in its place")
	}
	below, err := filepath.Rel(realPath(filepath.Dir(t.c.File())), realPath(file))
	switch {
	case err != nil || !filepath.IsLocal(below):
		return fmt.Errorf("%s is not in the folder of the case, or below it", file)
	case t.c.expect.shared:
		return fmt.Errorf("%s is named in another place too; give this case a file of its own", file)
	}
	kind := t.c.Request.Objects[0].Kind()
	if doc, err := (source{file: file}).read(); err == nil && doc.Kind() != kind {
		return fmt.Errorf("%s holds something other than a %s", file, kind)
	}
	return nil
}

// openingComments matches the comments and empty lines before an object.
var openingComments = regexp.MustCompile(`\A\x{feff}?([ \t]*(#.*)?\r?\n|---[ \t]*\r?\n)*([ \t]*#.*\z)?`)

// encodeOver gives the new text of a file. It keeps the opening comments, and the kind of line break.
func encodeOver(earlier []byte, final object, asJSON bool) ([]byte, error) {
	opening := string(openingComments.Find(earlier))
	if hasComments(earlier[len(opening):]) {
		return nil, errors.New("its comments would be lost; move them to the top of the file, or edit it by hand")
	}
	if strings.Contains(opening, "#") && !strings.HasSuffix(opening, "\n") {
		opening += "\n"
	}
	body, err := toYAML(final)
	if asJSON {
		var indented []byte
		indented, err = json.MarshalIndent(final, "", "  ")
		body = string(indented) + "\n"
	}
	if bytes.Contains(earlier, []byte("\r\n")) {
		body = strings.ReplaceAll(body, "\n", "\r\n")
	}
	return []byte(opening + body), err
}

// hasComments is also true for a text with a # that it cannot parse.
func hasComments(text []byte) bool {
	if !bytes.Contains(text, []byte("#")) || json.Valid(text) {
		return false
	}
	// Each # is either in a key or a value, or else in a comment.
	inValues := 0
	for decoder := yamlnode.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlnode.Node
		if err := decoder.Decode(&document); err != nil {
			return !errors.Is(err, io.EOF) || inValues != bytes.Count(text, []byte("#"))
		}
		inValues += countHashes(&document)
	}
}

func countHashes(node *yamlnode.Node) int {
	n := strings.Count(node.Value, "#")
	for _, child := range node.Content {
		n += countHashes(child)
	}
	return n
}
