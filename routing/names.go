package routing

import (
	"fmt"
	"slices"
	"strings"
)

// maxOffered is how many names NoSuchPlugin lists.
const maxOffered = 8

// Fits reports whether a whole text fits a pattern, in which * stands for any text.
func Fits(pattern, text string) bool {
	part, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return text == pattern
	}
	text, found := strings.CutPrefix(text, part)
	for found {
		part, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, found = strings.Cut(text, part)
	}
	return false
}

// AnyFits reports whether one of the texts fits one of the patterns.
func AnyFits(patterns []string, texts ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return Fits(pattern, text) })
	})
}

// Unmatched gives the patterns that none of the names fits.
func Unmatched(patterns, names []string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
		return AnyFits([]string{pattern}, names...)
	})
}

// NoSuchPlugin says that a name is none of the known ones, and offers those that may have been meant.
// Adopted webhooks have long names, of which people type a part.
func NoSuchPlugin(given string, known []string) string {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	alike := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
		return !strings.Contains(name, given) && !strings.Contains(given, name)
	})
	message := fmt.Sprintf("no mutator or validator is named %.253q", given)
	switch {
	case len(alike) > 0:
		return message + "; did you mean " + offer(alike, " or ") + "?"
	case len(known) > 0:
		return message + "; the names are " + offer(known, ", ")
	}
	return message
}

func offer(names []string, separator string) string {
	if more := len(names) - maxOffered; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxOffered], separator), more)
	}
	return strings.Join(names, separator)
}
