package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/yaml"

	"github.com/usher-gateway/usher/gateway/admin/scan"
	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
)

func TestScanRefusesBadFlags(t *testing.T) {
	for flags, text := range map[string]string{
		"-n a -A": "either --namespace or --all-namespaces", "--namespace=": "not the name of a namespace", "-n A/b": "not the name of a namespace",
		"--rate -1": "0 for no limit", "--operation delete": "neither CREATE nor UPDATE", "pods": "unknown command", "-A": "there is no kubeconfig",
	} {
		usher(t, "", "scan "+flags, exitInput, text)
	}
}

func TestAScanInPartsIsOneDocument(t *testing.T) {
	group := crawl.Group{Owner: crawl.Ref{Kind: "Deployment", Namespace: "shop", Name: "web"}, Findings: []*crawl.Finding{{
		Plugin: "a", Verdict: scan.Refused, Operations: []admissionv1.Operation{admissionv1.Create}, Reason: "no\nPod forged/line\x1b[2J\x7f",
		Kind: "Pod", Namespace: "shop", Names: []string{"a", "b", "c", "d", "e"},
	}}}
	report := func(output format, parts int) string {
		var out bytes.Buffer
		cmd := new(cobra.Command)
		cmd.SetOut(terminal{&out})
		r := startScanReport(cmd, output)
		for range parts {
			r.Found([]crawl.Group{group, group})
		}
		if err := r.end(&crawl.Summary{Objects: 7, Gaps: []string{"a\ngap"}}); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	for _, output := range []format{"json", "yaml"} {
		for parts := range 3 {
			var got struct {
				Groups  []crawl.Group
				Summary crawl.Summary
			}
			text := report(output, parts)
			err := yaml.UnmarshalStrict([]byte(text), &got)
			if err != nil || output == "json" && !json.Valid([]byte(text)) || got.Summary.Objects != 7 || len(got.Groups) != 2*parts ||
				parts > 0 && !reflect.DeepEqual(got.Groups[parts], group) {
				t.Errorf("%v:\n%s", err, text)
			}
		}
	}
	text := report("", 1)
	for _, want := range []string{"Deployment shop/web\n  refused by a on CREATE: no Pod forged/line\\u001b[2J\\u007f\n    Pod a, b, c and 2 more\n", "incomplete:\n  a gap\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestTheScanBarLeavesNoTrace(t *testing.T) {
	var screen, log bytes.Buffer
	progress := crawl.Progress{Resource: "deployments.apps", Position: 2, Resources: 3, Done: 25, Total: 100, Findings: 4}
	for _, bar := range []*scanBar{{out: terminal{&screen}, screen: &screen}, {out: terminal{&log}}} {
		bar.set(progress)
		bar.tick()
		bar.aside(func() { fmt.Fprintln(bar.out, "finding") })
	}
	const text = "25/100 deployments (2 of 3), 4 found, 0s left"
	line := "[####------------] " + text
	if want := line + "\r" + strings.Repeat(" ", len(line)) + "\rfinding\n"; screen.String() != want || log.String() != "Scanning: "+text+"\nfinding\n" {
		t.Errorf("on a terminal %q, and in a log %q", screen.String(), log.String())
	}
}
