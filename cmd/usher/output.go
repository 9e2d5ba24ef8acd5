package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// terminal is a writer that keeps text from acting on a terminal: it spells
// out control characters, and those that turn the direction of writing.
type terminal struct{ out io.Writer }

func (t terminal) Write(p []byte) (int, error) {
	var safe strings.Builder
	for _, r := range string(p) {
		if r != '\n' && r != '\t' && unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			fmt.Fprintf(&safe, `\u%04x`, r) // which means the same within JSON
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := io.WriteString(t.out, safe.String())
	return len(p), err
}

// indent indents every line after the first, so that none looks like a separate message.
func indent(text string) string { return strings.ReplaceAll(text, "\n", "\n    ") }

// format is the value of -o. Empty means text.
type format string

func (f *format) flag(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "json or yaml, in place of text")
	complete := cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("output", complete)
}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if !slices.Contains([]string{"json", "yaml"}, value) {
		return errors.New("must be json or yaml")
	}
	*f = format(value)
	return nil
}

// print writes a value in the format, or calls text.
func (f *format) print(out io.Writer, value any, text func()) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	case "yaml":
		return printYAML(out, value)
	}
	text()
	return nil
}

// toYAML goes by a value's JSON tags. It does not read that JSON as YAML, which refuses some characters.
func toYAML(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	var plain any
	if err := errors.Join(err, kjson.Unmarshal(data, &plain)); err != nil {
		return nil, err
	}
	return yaml.Marshal(plain)
}

// printYAML writes one document of a stream.
func printYAML(out io.Writer, value any) error {
	data, err := toYAML(value)
	if err == nil {
		_, err = fmt.Fprintf(out, "---\n%s", data)
	}
	return err
}

func warn(cmd *cobra.Command, text string) { cmd.PrintErrln("Warning:", indent(text)) }

// quietLog is for a command that runs parts of a gateway and has its own output.
func quietLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
}
