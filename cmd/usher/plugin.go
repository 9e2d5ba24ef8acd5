package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/plugins/client"
	"github.com/usher-gateway/usher/routing"
)

// registrar is where plugins are kept: a gateway's admin API, or a cluster.
type registrar interface {
	Register(
		ctx context.Context, p *api.AdmissionPlugin, options client.Options,
	) (stored *api.AdmissionPlugin, created bool, err error)
	Get(ctx context.Context, name string) (*api.AdmissionPlugin, error)
	List(ctx context.Context) ([]*api.AdmissionPlugin, error)
	Delete(ctx context.Context, name string) error
}

func (t *target) registrar(cmd *cobra.Command) (registrar, error) {
	if t.namesGateway() {
		return t.admin(cmd)
	}
	cluster, err := t.cluster.connect()
	if errors.Is(err, errNoCluster) {
		err = errNoTarget
	}
	return clusterRegistrar{cluster, t, cmd}, err
}

func pluginCommand() *cobra.Command {
	t := new(target)
	cmd := &cobra.Command{
		Use:     "plugin",
		Aliases: []string{"plugins"},
		Short:   "Register, list, get and delete plugins",
		Long: `Register, list, get and delete plugins.

With --data-dir or --server the commands go to that gateway's admin API.
Otherwise they go to the cluster of the current kubeconfig context.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	t.flags(cmd)
	cmd.AddCommand(registerCommand(t), listCommand(t), getCommand(t), deleteCommand(t))
	return cmd
}

func registerCommand(t *target) *cobra.Command {
	var files filenames
	var output format
	var options client.Options
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "register -f FILE",
		Short: "Check plugins, register them, and wait until they are in force",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			plugins, err := files.plugins(cmd)
			if err != nil {
				return err
			}
			r, err := t.registrar(cmd)
			if err != nil {
				return err
			}
			var errs []error
			for _, p := range plugins {
				errs = append(errs, register(cmd, r, p, options, wait, output))
			}
			return errors.Join(errs...)
		},
	}
	files.flag(cmd, "AdmissionPlugins")
	output.flag(cmd)
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "validate and check, and store nothing")
	cmd.Flags().BoolVar(&options.SkipCheck, "skip-check", false,
		"send no trial review, for a plugin that is not up yet")
	cmd.Flags().DurationVar(&wait, "timeout", 30*time.Second, "how long to wait for each to be Ready; 0 does not wait")
	return cmd
}

func register(
	cmd *cobra.Command, r registrar, p *routing.Plugin, options client.Options, wait time.Duration, output format,
) error {
	stored, created, err := r.Register(cmd.Context(), p.Object, options)
	if err != nil {
		return err
	}
	what := "configured"
	if created {
		what = "created"
	}
	if options.DryRun {
		what += " (dry run)"
	} else if wait > 0 {
		ctx, cancel := context.WithTimeout(cmd.Context(), wait)
		defer cancel()
		stored, err = client.WaitReady(ctx, stored, r.Get)
		if err == nil {
			what += ", Ready"
		}
	}
	printErr := output.print(cmd.OutOrStdout(), stored, func() { cmd.Printf("admissionplugin/%s %s\n", p.Name, what) })
	return errors.Join(err, printErr)
}

func listCommand(t *target) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List plugins",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return show(cmd, t, nil, output) },
	}
	output.flag(cmd)
	return cmd
}

func getCommand(t *target) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "get [NAME...]",
		Short:             "Show plugins",
		ValidArgsFunction: t.completeName,
		RunE:              func(cmd *cobra.Command, names []string) error { return show(cmd, t, names, output) },
	}
	output.flag(cmd)
	return cmd
}

// show prints the named plugins, or all.
func show(cmd *cobra.Command, t *target, names []string, output format) error {
	r, err := t.registrar(cmd)
	if err != nil {
		return err
	}
	plugins := []*api.AdmissionPlugin{}
	if len(names) == 0 {
		plugins, err = r.List(cmd.Context())
		if err != nil {
			return err
		}
	}
	for _, name := range names {
		p, err := r.Get(cmd.Context(), name)
		if err != nil {
			return err
		}
		plugins = append(plugins, p)
	}
	for _, p := range plugins {
		p.ManagedFields = nil
	}
	var value any = map[string]any{"apiVersion": "v1", "kind": "List", "items": plugins}
	if len(names) == 1 {
		value = plugins[0]
	}
	return output.print(cmd.OutOrStdout(), value, func() {
		if len(plugins) == 0 {
			cmd.PrintErrln("No plugins are registered.")
		} else {
			printTable(cmd.OutOrStdout(), plugins)
		}
	})
}

func printTable(out io.Writer, plugins []*api.AdmissionPlugin) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "NAME\tTYPE\tMODE\tPOLICY\tORDER\tREADY\tHEALTHY\tADDRESS")
	for _, p := range plugins {
		condition := func(typ string) string {
			if c := meta.FindStatusCondition(p.Status.Conditions, typ); c != nil {
				return string(c.Status)
			}
			return "Unknown"
		}
		s := &p.Spec
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", p.Name, s.Type, s.Mode, s.FailurePolicy, s.Order,
			condition(api.Ready), condition(api.Healthy), s.Location())
	}
	w.Flush()
	fmt.Fprint(out, table.String())
}

func deleteCommand(t *target) *cobra.Command {
	var files filenames
	var ignoreMissing bool
	cmd := &cobra.Command{
		Use:               "delete (NAME... | -f FILE)",
		Short:             "Delete plugins",
		ValidArgsFunction: t.completeName,
		RunE: func(cmd *cobra.Command, names []string) error {
			if len(files) > 0 {
				plugins, err := files.plugins(cmd)
				if err != nil {
					return err
				}
				names = append(names, routing.Names(plugins)...)
			}
			if len(names) == 0 {
				return errors.New("name a plugin, or a file with -f")
			}
			r, err := t.registrar(cmd)
			if err != nil {
				return err
			}
			var errs []error
			for _, name := range names {
				if err := r.Delete(cmd.Context(), name); err == nil {
					cmd.Printf("admissionplugin/%s deleted\n", name)
				} else if !ignoreMissing || !apierrors.IsNotFound(err) {
					errs = append(errs, err)
				}
			}
			return errors.Join(errs...)
		},
	}
	files.flag(cmd, "AdmissionPlugins")
	cmd.Flags().BoolVar(&ignoreMissing, "ignore-not-found", false, "take a plugin that is not there as deleted")
	return cmd
}

func (t *target) completeName(cmd *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if r, err := t.registrar(cmd); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		plugins, _ := r.List(ctx)
		for _, p := range plugins {
			if strings.HasPrefix(p.Name, prefix) && !slices.Contains(given, p.Name) {
				names = append(names, p.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
