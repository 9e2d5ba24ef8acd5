package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/admin/cases"
	"github.com/usher-gateway/usher/routing"
)

func testCommand() *cobra.Command {
	var flags testFlags
	cmd := &cobra.Command{
		Use:   "test DIR...",
		Short: "Run test cases through plugins, with no cluster",
		Long: `Run the TestCases in and below a folder, or in a file, with no cluster.

The plugins are read as they are deployed: AdmissionPlugins, and the webhooks of
webhook configurations. Each is tested as if its mode were Enforce. A plugin is
dialled only at an --address, or at its own URL if that is on this host.

  apiVersion: usher.internal/v1alpha1
  kind: TestCase
  name: a floating tag is denied
  object: latest-pod.yaml
  expect:
    deniedBy:
      pinned-images: pin the image

The exit code is 1 if a case fails, 2 for bad flags or files, and 3 if a case has
no verdict, as when a plugin is down. Such a case never passes.`,
		Example: `  usher test cases --config deploy --address '*=http://127.0.0.1:8080'
  usher test cases --config deploy --address my-policy=https://localhost:9443/v2 --ca-file ca.crt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a folder or a file of cases")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, paths []string) error {
			results, err := flags.run(cmd, paths)
			if err := errors.Join(err, flags.writeJUnit(results, err)); err != nil {
				return err
			}
			switch {
			case countOutcomes(results, cases.InError) > 0:
				return errUnknown
			case countOutcomes(results, cases.Failed) > 0:
				return errNo
			}
			return nil
		},
	}
	flags.add(cmd)
	return cmd
}

type testFlags struct {
	config                filenames
	options               cases.Options
	caFile, filter, junit string
	wait                  time.Duration
}

func (t *testFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringArrayVar((*[]string)(&t.config), "config", nil,
		"a file or folder with the plugins, or - for standard input; may be repeated (default: DIR)")
	f.StringArrayVar(&t.options.Addresses, "address", nil, "`NAME=URL` of a plugin for the test; NAME may have *, "+
		"and a URL without a path keeps the plugin's own; may be repeated")
	f.StringVar(&t.caFile, "ca-file", "", "the CA of the https addresses (default: each plugin's caBundle)")
	f.DurationVar(&t.wait, "wait", 0, "how long to wait for plugins that are still starting")
	f.StringVar(&t.filter, "run", "", "run only the cases whose name or file matches this regular expression")
	f.BoolVar(&t.options.Record, "record", false, "write the final objects into the files that expect.object names")
	f.StringVar(&t.junit, "junit", "", "also write the results into this file, as JUnit XML")
	f.StringVar(&t.options.Namespace, "usher-namespace", server.DefaultNamespace,
		"usher's own namespace, which no plugin sees")
}

// run prints each result as it comes. It calls no plugin unless all flags and files are good.
func (t *testFlags) run(cmd *cobra.Command, paths []string) ([]cases.Result, error) {
	all, err := cases.Load(paths...)
	if err != nil {
		return nil, err
	}
	chosen, err := t.choose(all)
	if err != nil {
		return nil, err
	}
	plugins, err := t.plugins(cmd, paths)
	if err != nil {
		return nil, err
	}
	t.options.CA, err = t.readCA()
	if err != nil {
		return nil, err
	}
	runner, err := cases.NewRunner(plugins, t.options, quietLog(cmd))
	if err != nil {
		return nil, err
	}
	defer runner.Close()
	if err := runner.CheckNames(chosen); err != nil {
		return nil, err
	}
	if t.wait > 0 {
		runner.Await(cmd.Context(), t.wait)
	}
	var results []cases.Result
	for _, c := range chosen {
		result := runner.Run(cmd.Context(), c)
		printTestResult(cmd.OutOrStdout(), result)
		results = append(results, result)
	}
	printTestSummary(cmd.OutOrStdout(), results, plugins, len(all)-len(chosen))
	return results, nil
}

func (t *testFlags) choose(all []*cases.Case) ([]*cases.Case, error) {
	filter, err := regexp.Compile(t.filter)
	if err != nil {
		return nil, fmt.Errorf("--run: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(c *cases.Case) bool {
		return !filter.MatchString(c.Name) && !filter.MatchString(c.File())
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("--run %q matches none of the %s", t.filter, count(len(all), "case"))
	}
	return chosen, nil
}

func (t *testFlags) plugins(cmd *cobra.Command, paths []string) ([]*routing.Plugin, error) {
	config := t.config
	if len(config) == 0 {
		config = paths
	}
	docs, err := config.documents(cmd)
	if err != nil {
		return nil, err
	}
	plugins, err := cases.ReadPlugins(docs)
	if err == nil && len(plugins) == 0 {
		err = fmt.Errorf("%s: holds no mutator or validator; name the plugins' file or folder with --config",
			strings.Join(config, ", "))
	}
	return plugins, err
}

func (t *testFlags) readCA() ([]byte, error) {
	if t.caFile == "" {
		return nil, nil
	}
	ca, err := os.ReadFile(t.caFile)
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(ca) {
		err = fmt.Errorf("--ca-file %s: holds no certificate in PEM", t.caFile)
	}
	return ca, err
}

// writeJUnit reports the results, or the error that kept the cases from running.
func (t *testFlags) writeJUnit(results []cases.Result, failure error) error {
	if t.junit == "" {
		return nil
	}
	report, err := cases.JUnit(results)
	if failure != nil {
		report, err = cases.JUnitOfError(failure)
	}
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(t.junit), 0o750)); err != nil {
		return err
	}
	return os.WriteFile(t.junit, report, 0o644) //nolint:gosec // A CI system reads it, often as another user.
}
