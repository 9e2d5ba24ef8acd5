package rig

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Build compiles usher into dir, and gives the binary's path.
func Build(dir string) (string, error) {
	binary := filepath.Join(dir, "usher")
	out, err := exec.CommandContext(context.Background(), "go", "build", "-o", binary, "github.com/usher-gateway/usher/cmd/usher").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build usher: %w\n%s", err, out)
	}
	return binary, nil
}

// Usher is a running usher serve.
type Usher struct {
	*Process
	WebhookURL, AdminURL, MetricsURL string
}

// StartUsher runs usher serve, on free ports unless the arguments say otherwise, and waits until it serves.
func StartUsher(binary, dir string, env []string, args ...string) (*Usher, error) {
	const free = "127.0.0.1:0"
	process, err := Run(dir, env, binary, slices.Concat([]string{"serve", "--listen", free, "--admin-listen", free, "--metrics-listen", free}, args)...)
	if err != nil {
		return nil, err
	}
	u := &Usher{Process: process}
	err = process.Await(func() error {
		for line := range strings.Lines(process.Log()) {
			if entry := gjson.Parse(line); entry.Get("msg").Str == "serving" && gjson.Valid(line) {
				u.WebhookURL, u.AdminURL, u.MetricsURL = entry.Get("webhook").Str, entry.Get("admin").Str, entry.Get("metrics").Str
				return nil
			}
		}
		return errors.New("it does not serve yet")
	})
	if err != nil {
		process.Kill()
		return nil, err
	}
	return u, nil
}
