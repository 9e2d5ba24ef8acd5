package api

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Shorten fits a name into limit bytes, for use within another name. A longer
// one keeps its start and ends in a digest, so that different names stay different.
func Shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:limit-13], "-._"), digest[:6])
}
