package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/handover"
	"github.com/usher-gateway/usher/plugins/api"
	"github.com/usher-gateway/usher/routing/entries"
)

type releaseFlags struct{ handoverFlags }

func releaseCommand() *cobra.Command {
	var f releaseFlags
	cmd := &cobra.Command{
		Use:   "release (NAME... | --all | -f FILE)",
		Short: "Have the apiserver call adopted webhooks directly again",
		Long: `Have the apiserver call adopted webhooks directly again.

It deletes the Adoptions, and removes all that usher has written for those
configurations. Every webhook stays in force throughout. It needs no running usher,
nor its namespace or CRDs, and is safe to repeat.`,
		RunE: f.run,
	}
	f.flags(cmd, "Adoptions or webhook configurations, for their names")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 30*time.Second, "how long it may take; at most 30s")
	return cmd
}

func (f *releaseFlags) run(cmd *cobra.Command, names []string) error {
	if len(f.files) > 0 {
		more, err := readAdoptedNames(cmd, f.files)
		if err != nil {
			return err
		}
		names = append(names, more...)
	}
	if err := f.check(names, f.plan); err != nil {
		return err
	}
	client, err := f.cluster.connect()
	if err != nil {
		return err
	}
	found, err := handover.FindHoldings(cmd.Context(), client, names)
	if err != nil {
		return err
	}
	printHoldings(cmd, found)
	if !f.plan && len(found.Held) > 0 {
		err = f.carryOut(cmd, client, found.Held)
	}
	if err == nil && len(found.Unknown) > 0 {
		return errNo
	}
	return err
}

func readAdoptedNames(cmd *cobra.Command, files filenames) ([]string, error) {
	docs, err := files.documents(cmd)
	if err != nil {
		return nil, err
	}
	kinds := []string{api.AdoptionKind, "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
	var names []string
	for _, doc := range docs {
		if !slices.Contains(kinds, doc.Kind()) {
			continue
		}
		var object metav1.PartialObjectMetadata
		if err := json.Unmarshal(doc.JSON, &object); err != nil {
			return nil, fmt.Errorf("%s: %w", doc.Position(""), err)
		}
		names = append(names, object.Name)
	}
	if len(names) == 0 {
		return nil, errors.New("the files hold no Adoption and no webhook configuration")
	}
	return names, nil
}

func printHoldings(cmd *cobra.Command, found *handover.Holdings) {
	for _, name := range found.Unknown {
		if original, isTwin := strings.CutSuffix(name, entries.TwinSuffix); isTwin {
			cmd.PrintErrf("%q is the name of a twin. Name its original, %q.\n", name, original)
		} else {
			cmd.PrintErrf("%q names no Adoption, and no configuration that usher could have adopted.\n", name)
		}
	}
	for _, name := range found.Native {
		cmd.Printf("%s is not adopted.\n", name)
	}
	if len(found.Held)+len(found.Native)+len(found.Unknown) == 0 {
		cmd.Println("Nothing is adopted.")
	}
	for _, h := range found.Held {
		var parts []string
		if h.Adoption {
			parts = append(parts, "delete its Adoption")
		}
		for _, pair := range h.Pairs {
			parts = append(parts, describePair(pair))
		}
		cmd.Printf("%s: %s\n", h.Name, strings.Join(parts, "; "))
	}
}

func describePair(pair entries.Pair) string {
	typ := strings.ToLower(string(pair.Type))
	parked := len(entries.Parks(pair.Original))
	switch {
	case pair.Broken():
		return "unpark the " + typ + " configuration, which lacks its twin and is NOT ENFORCED now"
	case parked == 0:
		return "remove what is left of the " + typ + " twin"
	}
	return "call " + count(parked, typ+" webhook") + " directly"
}

func (f *releaseFlags) carryOut(cmd *cobra.Command, client *cluster.Client, held []handover.Holding) error {
	cmd.Println()
	if !f.yes && !agreed(cmd, "Release these?") {
		return errNo
	}
	ctx := cmd.Context()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	var names []string
	for _, h := range held {
		names = append(names, h.Name)
	}
	progress := startProgress(cmd.OutOrStdout(), names)
	err := handover.Release(ctx, client, held, func(name string, released bool) {
		if released {
			progress.done(name, "is released")
		} else {
			progress.done(name, "is not released")
		}
	})
	progress.stop()
	switch {
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled):
		cmd.PrintErrln("The release was cut short. It is safe to run this again.")
		return errNo
	case err != nil:
		return fmt.Errorf("%w\nit is safe to run this again", err)
	}
	cmd.Println("The apiserver calls these webhooks directly.")
	return nil
}
