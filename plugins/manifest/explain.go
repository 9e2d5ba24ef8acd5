package manifest

import (
	"fmt"
	"regexp"
	"strings"
)

// suspects are the usual causes of syntax errors whose messages do not name them.
var suspects = []struct {
	pattern *regexp.Regexp
	hint    string // with a verb for the line
}{
	{regexp.MustCompile("(?m)^```"), "a Markdown fence at line %d? remove it"},
	{regexp.MustCompile(`(?m)^ *\t`), "a tab? YAML is indented with spaces, unlike line %d"},
	{regexp.MustCompile(`(?m)^ *\x{a0}|[:-]\x{a0}`), "a no-break space at line %d? type an ordinary one"},
	{regexp.MustCompile(`(?m)(^|[:-] )\s*\{\{`), "a template at line %d? render it first"},
	{regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), "a comment at line %d? JSON has none, and YAML's start with #"},
}

// explain returns a section's error for users, with a line number that counts from the start of the file.
func (s *section) explain(err error) error {
	// The parser that keeps positions has the more exact ones.
	if syntaxErr := parseError(s.text, s.line); syntaxErr != nil {
		err = syntaxErr
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(message, "invalid map key") || strings.HasPrefix(message, "unsupported map key") {
		message = "a key must be a string" // The library's message shows the key as a Go value.
	}
	if !strings.HasPrefix(message, "line ") {
		message = fmt.Sprintf("line %d: %s", s.line, message)
	}
	return fmt.Errorf("%s%s", message, s.hint())
}

func (s *section) hint() string {
	for _, suspect := range suspects {
		if at := suspect.pattern.FindIndex(s.text); at != nil {
			return " (" + fmt.Sprintf(suspect.hint, s.line+countLines(s.text[:at[0]])) + ")"
		}
	}
	return ""
}
