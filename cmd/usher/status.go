package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/diagnosis"
	"github.com/usher-gateway/usher/gateway/dispatch/review"
)

const (
	statusTimeout = 20 * time.Second
	// These keep the report to one screen. With -o it is whole.
	findingsPerTopic = 6
	findingLength    = 400
)

// errUnknown is the error of a command that has printed what it could not find out.
var errUnknown = errors.New("unknown")

func statusCommand() *cobra.Command {
	t := new(target)
	var output format
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether the apiserver reaches usher, what is wrong, and what to do",
		Long: `Say whether the apiserver reaches usher, what is wrong, and what to do.

It needs only the apiserver, so it works while usher is dead. If a gateway answers,
through the apiserver or at --server, it adds the plugins whose calls fail and the
replicas that are silent. With --data-dir it asks only that gateway.

It exits with 0 if all is well, with 1 if there is a problem, and with 3 if it found
none but could not check everything. An eject counts as a problem.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), statusTimeout)
			defer cancel()
			report, err := diagnose(ctx, t, cmd.Flags().Changed("usher-namespace"))
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			if err := output.print(out, report, func() { printStatus(out, report) }); err != nil {
				return err
			}
			return map[diagnosis.State]error{diagnosis.Problem: errNo, diagnosis.Unknown: errUnknown}[report.State]
		},
	}
	t.flags(cmd)
	output.flag(cmd)
	cmd.Flag("usher-namespace").Usage = namespaceUsage
	cmd.Flag("usher-namespace").DefValue = ""
	return cmd
}

// diagnose looks at the cluster and its gateway, or at a gateway alone if there is no cluster to look at.
func diagnose(ctx context.Context, t *target, namespaceGiven bool) (*diagnosis.Report, error) {
	dataDirGiven := t.dataDir != ""
	named := t.namesGateway()
	client, err := t.cluster.connect()
	if dataDirGiven || named && errors.Is(err, errNoCluster) {
		gateway := askGateway(ctx, t)
		if gateway.OverviewErr != nil {
			return nil, gateway.OverviewErr
		}
		return diagnosis.JudgeGateway(gateway), nil
	}
	if err != nil {
		return nil, err
	}
	namespace := ""
	if namespaceGiven {
		namespace = t.home
	}
	ask := func(home string) *diagnosis.Gateway {
		if t.dataDir != "" {
			return nil // $USHER_DATA_DIR names a gateway that is not this cluster's.
		}
		t.home = home
		return askGateway(ctx, t)
	}
	seen, err := diagnosis.Observe(ctx, client, namespace, server.DefaultNamespace, ask)
	if err != nil {
		return nil, err
	}
	return diagnosis.Judge(seen), nil
}

func askGateway(ctx context.Context, t *target) *diagnosis.Gateway {
	gateway, err := t.gateway()
	if err != nil {
		return &diagnosis.Gateway{OverviewErr: err}
	}
	return diagnosis.AskGateway(ctx, gateway.client())
}

func printStatus(out io.Writer, report *diagnosis.Report) {
	line := func(topic string, state diagnosis.State, text string) {
		text = review.Clip(strings.Join(strings.Fields(text), " "), findingLength)
		fmt.Fprintf(out, "%-13s %-8s %s\n", topic, state, text)
	}
	total := map[string]int{}
	for _, f := range report.Findings {
		total[f.Topic]++
	}
	shown := map[string]int{}
	for _, f := range report.Findings {
		shown[f.Topic]++
		topic := ""
		switch n := shown[f.Topic]; {
		case n == 1:
			topic = f.Topic
		case n == findingsPerTopic+1:
			line("", "", fmt.Sprintf("and %d more, which -o yaml lists", total[f.Topic]-findingsPerTopic))
			continue
		case n > findingsPerTopic:
			continue
		}
		line(topic, f.State, f.Text)
		if f.Advice != "" {
			line("", "", "-> "+f.Advice)
		}
	}
}
