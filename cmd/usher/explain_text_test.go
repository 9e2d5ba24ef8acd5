package main

import (
	"strings"
	"testing"

	"github.com/usher-gateway/usher/gateway/admin/explain"
)

func TestExplainPrintsNoValueOfASecret(t *testing.T) {
	const secret = `{"apiVersion":"v1","kind":"Secret","data":{"password":"U1RPUkVE"},"metadata":{"name":"db","annotations":
		{"kubectl.kubernetes.io/last-applied-configuration":"{\"stringData\":{\"password\":\"STORED\"}}"}}}`
	var out strings.Builder
	printExplanations(&out, []*explain.Explanation{{Allowed: true, Object: []byte(secret)}})
	if text := out.String(); strings.Contains(text, "U1RPUkVE") || strings.Contains(text, "STORED") || !strings.Contains(text, "password: (hidden)") {
		t.Error(text)
	}
}
