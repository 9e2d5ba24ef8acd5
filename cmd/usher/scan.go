package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-gateway/usher/gateway/admin/scan/crawl"
)

func scanCommand() *cobra.Command {
	var flags scanFlags
	var output format
	t := new(target)
	cmd := &cobra.Command{
		Use:   "scan [--plugin NAME]... [-n NAMESPACE | -A]",
		Short: "List the stored objects that plugins would refuse or change",
		Long: `List the stored objects that plugins would refuse or change, grouped by owner.

It reads the objects with your rights. usher sends each to the plugins that match
it, whatever their mode, as dry runs in your name: a CREATE, and an UPDATE that
changes nothing. Nothing is stored, and real requests come first.

The exit code is 1 if anything would be refused or changed. It is 3 if anything
could not be read or judged, with or without findings.`,
		Example: `  usher scan --plugin pinned-images -A
  usher scan -n shop -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.read(cmd, t)
			if err != nil {
				return err
			}
			scan, err := prepareScan(cmd, t, options)
			if err != nil {
				return err
			}
			report := startScanReport(cmd, output)
			summary := scan.Run(cmd.Context(), report)
			switch err := report.end(summary); {
			case err != nil:
				return cannotScan(cmd, fmt.Errorf("the report is not whole: %w", err))
			case !summary.Complete:
				return errUnknown
			case summary.Found():
				return errNo
			}
			return nil
		},
	}
	flags.add(cmd)
	output.flag(cmd)
	t.flags(cmd)
	return cmd
}

// scanFlags say what to scan.
type scanFlags struct {
	options    crawl.Options
	everywhere bool
	operation  string
}

func (s *scanFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringArrayVar(&s.options.Plugins, "plugin", nil,
		"a plugin to ask, with * for any text; may be repeated (default: all mutators and validators)")
	f.StringVarP(&s.options.Namespace, "namespace", "n", "", `the namespace (default: the kubeconfig's, or "default")`)
	f.BoolVarP(&s.everywhere, "all-namespaces", "A", false, "all namespaces, and the objects that are in none")
	f.StringVar(&s.operation, "operation", "", "only CREATE, or only UPDATE (default: both)")
	f.BoolVar(&s.options.Secrets, "secrets", false, "read Secrets too")
	f.IntVar(&s.options.Rate, "rate", crawl.DefaultRate, "the most objects a second; 0 lifts the limit")
}

func (s *scanFlags) read(cmd *cobra.Command, t *target) (crawl.Options, error) {
	options := s.options
	options.Operation = admissionv1.Operation(strings.ToUpper(s.operation))
	named := cmd.Flags().Changed("namespace")
	switch {
	case named && s.everywhere:
		return options, errors.New("give either --namespace or --all-namespaces")
	case named && len(validation.IsDNS1123Label(options.Namespace)) > 0:
		return options, fmt.Errorf("--namespace %q is not the name of a namespace", options.Namespace)
	case options.Rate < 0:
		return options, errors.New("--rate must be a number of objects a second, or 0 for no limit")
	case options.Operation != "" && options.Operation != admissionv1.Create && options.Operation != admissionv1.Update:
		return options, fmt.Errorf("--operation %q is neither CREATE nor UPDATE", s.operation)
	}
	if !s.everywhere {
		options.Namespace = cmp.Or(options.Namespace, t.cluster.namespace())
	}
	return options, nil
}

func prepareScan(cmd *cobra.Command, t *target, options crawl.Options) (*crawl.Scan, error) {
	cluster, err := t.cluster.connect()
	if err != nil {
		return nil, fmt.Errorf("a scan reads a cluster's objects: %w", err)
	}
	gateway, err := t.admin(cmd)
	if err != nil {
		return nil, err
	}
	scan, err := crawl.Prepare(cmd.Context(), cluster.Config(), gateway, options)
	if err != nil && !apierrors.IsBadRequest(err) {
		return nil, cannotScan(cmd, err)
	}
	return scan, err
}

// cannotScan prints an error, and gives it the exit code 3. By its own kind it could get 1, which means findings.
func cannotScan(cmd *cobra.Command, err error) error {
	cmd.PrintErrln("error:", indent(err.Error()))
	return errUnknown
}
