package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/handover"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/adopt"
)

type adoptFlags struct {
	handoverFlags
	output    format
	namespace string
}

func adoptCommand() *cobra.Command {
	var f adoptFlags
	cmd := &cobra.Command{
		Use:   "adopt (NAME... | --all)",
		Short: "Put existing webhook configurations behind usher, with their owners unchanged",
		Long: `Put existing webhook configurations behind usher, with their owners unchanged.

It shows a plan, asks, creates an Adoption for each name, and waits. A name stands
for the mutating and the validating configuration. It is safe to repeat, and
usher release undoes it. --plan and -o change nothing, and need no usher.

It exits with 1 if a named configuration stays native, if usher is not at work,
or if the time runs out. With --all, those that stay native are no error.`,
		Example: `  usher adopt --all --plan
  helm template ./chart | usher adopt --plan -f -
  usher adopt --all -o yaml > adoptions.yaml
  usher adopt istio-sidecar-injector`,
		RunE: f.run,
	}
	f.flags(cmd, "webhook configurations to plan for, in place of a cluster")
	cmd.Flags().DurationVar(&f.timeout, "timeout", time.Minute,
		"how long to wait for usher, and then for the adoptions; 0 does not wait")
	cmd.Flags().StringVar(&f.namespace, "usher-namespace", "", namespaceUsage)
	f.output.flag(cmd)
	cmd.Flag("output").Usage = "only print the Adoptions, as yaml or json"
	return cmd
}

func (f *adoptFlags) run(cmd *cobra.Command, names []string) error {
	onlyShow := f.plan || f.output != ""
	if len(f.files) > 0 && !onlyShow {
		return errors.New("-f needs --plan or -o, since only a cluster's configurations can be adopted")
	}
	if err := f.check(names, onlyShow); err != nil {
		return err
	}
	survey, client, err := f.survey(cmd, onlyShow)
	if err != nil {
		return err
	}
	plan, err := adopt.NewPlan(cmd.Context(), survey.Survey, names)
	if err != nil {
		return err
	}
	for _, doubt := range survey.Doubts {
		warn(cmd, doubt)
	}
	if f.output == "" {
		printAdoptionPlan(cmd.OutOrStdout(), plan)
	} else {
		printObstacles(cmd.ErrOrStderr(), plan)
		err = f.printAdoptions(cmd, plan)
	}
	if !onlyShow && len(plan.Adoptions) > 0 {
		err = f.carryOut(cmd, client, survey, plan, len(names) > 0)
	}
	if refused := plan.Unmoved(); len(names) > 0 && len(refused) > 0 {
		cmd.PrintErrf("These cannot be adopted, for the reasons above: %s\n", oneLine(strings.Join(refused, ", ")))
		return cmp.Or(err, errNo)
	}
	return err
}

// survey reads the files, or else the cluster. With files there is no client.
func (f *adoptFlags) survey(cmd *cobra.Command, onlyShow bool) (*handover.Survey, *cluster.Client, error) {
	if len(f.files) > 0 {
		configurations, err := readConfigurations(cmd, f.files)
		return handover.Offline(configurations, f.namespace, server.DefaultNamespace), nil, err
	}
	client, err := f.cluster.connect()
	if err != nil {
		return nil, nil, err
	}
	if !onlyShow {
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		handover.AwaitGateway(ctx, client, func() { cmd.PrintErrln("Waiting until the apiserver reaches usher.") })
	}
	survey, err := handover.Read(cmd.Context(), client, f.namespace, server.DefaultNamespace)
	return survey, client, err
}

func (f *adoptFlags) printAdoptions(cmd *cobra.Command, plan *adopt.Plan) error {
	if f.output == "json" {
		items := append([]*api.Adoption{}, plan.Adoptions...)
		list := map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
		return f.output.print(cmd.OutOrStdout(), list, nil)
	}
	for _, adoption := range plan.Adoptions {
		if err := printYAML(cmd.OutOrStdout(), adoption); err != nil {
			return err
		}
	}
	return nil
}

func (f *adoptFlags) carryOut(
	cmd *cobra.Command, client *cluster.Client, survey *handover.Survey, plan *adopt.Plan, named bool,
) error {
	hindrance, err := survey.Hindrance(cmd.Context(), client)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if hindrance != "" {
		cmd.PrintErrln("Nothing was changed:", oneLine(hindrance))
		return errNo
	}
	cmd.Println()
	if plan.Missing > 0 && !f.yes && !agreed(cmd, "Create "+count(plan.Missing, "Adoption")+"?") {
		return errNo
	}
	names, err := survey.Create(cmd.Context(), client, plan)
	switch {
	case len(names) == 0:
		return err
	case f.timeout == 0:
		cmd.Println("The Adoptions exist. To follow them: kubectl get adoptions")
		return err
	}
	waitErr := f.wait(cmd, client, plan, names, named)
	if err != nil && errors.Is(waitErr, errNo) {
		return err
	}
	return errors.Join(err, waitErr)
}

func (f *adoptFlags) wait(
	cmd *cobra.Command, client *cluster.Client, plan *adopt.Plan, names []string, named bool,
) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	progress := startProgress(cmd.OutOrStdout(), names)
	reasons := map[string]int{}
	rest, err := handover.Wait(ctx, client, plan, names, func(o handover.Outcome) {
		reasons[o.Reason]++
		progress.done(o.Name, describeOutcome(o))
	})
	progress.stop()
	for _, o := range rest {
		cmd.Printf("%s is not done: %s\n", o.Name, oneLine(o.Message))
	}
	adopted := reasons[string(api.Adopted)]
	native := reasons[string(api.Native)]
	cmd.Printf("%d of %d adopted.\n", adopted, len(names))
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		cmd.PrintErrln("The wait is over. The Adoptions stay, and a leader goes on with them. See usher status.")
		return errNo
	case native > 0:
		cmd.Println("usher keeps trying those that stay native, until usher release NAME.")
	}
	if named && native > 0 || adopted+native+reasons[api.ReasonNotFound] < len(names) {
		return errNo
	}
	return nil
}
