package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usher-gateway/usher/cmd/usher/server"
	"github.com/usher-gateway/usher/gateway/cluster"
	"github.com/usher-gateway/usher/gateway/controller/eject"
	"github.com/usher-gateway/usher/routing/entries"
)

// takeoverWithin covers the election of a new leader.
const takeoverWithin = 15 * time.Second

func ejectCommand() *cobra.Command {
	var flags clusterFlags
	var files filenames
	var request eject.Request
	var yes, undo bool
	cmd := &cobra.Command{
		Use:   "eject [--undo] [--yes]",
		Short: "Take usher off the apiserver's path, and keep every plugin in force",
		Long: `Take usher off the apiserver's path, and keep every plugin in force.

It swaps usher's entries for the plugins' native webhooks, in place. It needs no
running usher, and is safe to repeat. An usher that comes back stays out until
usher eject --undo.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if undo && request.Record.Uninstall {
				return errors.New("give --undo or --uninstall, not both")
			}
			client, err := flags.connect()
			if err != nil {
				return err
			}
			if undo {
				return undoEject(cmd, client, yes)
			}
			if len(files) > 0 {
				request.Files, err = files.plugins(cmd)
				if err != nil {
					return err
				}
			}
			if err := fillIn(cmd.Context(), client, &request.Record); err != nil {
				return err
			}
			return runEject(cmd, client, request, yes)
		},
	}
	flags.flags(cmd)
	f := cmd.Flags()
	f.BoolVarP(&yes, "yes", "y", false, "do not ask")
	f.BoolVar(&undo, "undo", false, "have usher take over again")
	f.BoolVar(&request.Record.Uninstall, "uninstall", false,
		"usher is about to be removed: end the exemption for anything new in its namespace, and remove the probe")
	f.StringVar(&request.Record.Namespace, "usher-namespace", "", namespaceUsage)
	f.StringArrayVar((*[]string)(&files), "config", nil, "the gateway's own --config, if it has one")
	f.StringArrayVar(&request.Skip, "skip", nil,
		"a plugin to leave unenforced, because the apiserver cannot call it; may be repeated")
	return cmd
}

const namespaceUsage = "usher's own namespace (default: as its webhook configurations say, or " +
	server.DefaultNamespace + ")"

// fillIn completes a record with who, when and where.
func fillIn(ctx context.Context, client *cluster.Client, record *entries.Eject) error {
	installation, err := client.Installation(ctx)
	if err != nil {
		return err
	}
	record.Namespace = cmp.Or(record.Namespace, installation.Namespace(), server.DefaultNamespace)
	user, _ := client.User(ctx) // a native webhook can refuse this, and that must not keep anyone from ejecting
	record.User = user.Username
	record.Time = time.Now().UTC()
	if record.Uninstall {
		record.Time, err = client.Now(ctx) // it is compared with the times at which objects were created
	}
	return err
}

func runEject(cmd *cobra.Command, client *cluster.Client, request eject.Request, yes bool) error {
	preview, err := eject.Preview(cmd.Context(), client, request)
	if err != nil {
		return err
	}
	if len(preview.Problems) > 0 {
		cmd.PrintErrln("Nothing was changed:")
		for _, problem := range preview.Problems {
			cmd.PrintErrln(" ", indent(problem))
		}
		cmd.PrintErrln("Mend that, or leave a plugin unenforced with --skip NAME.")
		return errNo
	}
	printPreview(cmd, preview)
	changes := len(preview.Configurations)+len(preview.Released) > 0
	if changes && !yes && !agreed(cmd, "Have the apiserver call these directly?") {
		return errNo
	}
	if _, err := eject.Run(cmd.Context(), client, request); errors.Is(err, eject.ErrUndone) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w; it is safe to run this again", err)
	}
	if request.Record.Uninstall {
		cmd.Printf("Nothing new in the namespace %s is exempt any more.\n", request.Record.Namespace)
	}
	cmd.Println("usher is ejected. To bring it back: usher eject --undo")
	return nil
}

func printPreview(cmd *cobra.Command, preview *eject.Result) {
	if len(preview.Configurations) == 0 {
		cmd.Println("The plugins are registered natively already, and those webhooks stay as they are.")
	}
	for _, c := range preview.Configurations {
		cmd.Printf("%s %s:\n", c.Kind, c.Name)
		for _, w := range c.Webhooks {
			cmd.Printf("  %s (%s)\n", w.Name, *w.FailurePolicy)
		}
	}
	for _, pair := range preview.Released {
		typ := strings.ToLower(string(pair.Type))
		cmd.Printf("The adopted %s configuration %s will be called directly.\n", typ, pair.Name)
	}
	for _, crd := range slices.Sorted(maps.Keys(preview.Converters)) {
		cmd.Printf("The CRD %s will call %s directly.\n", crd, preview.Converters[crd].Name)
	}
	for _, note := range preview.Notes {
		warn(cmd, note)
	}
}

func undoEject(cmd *cobra.Command, client *cluster.Client, yes bool) error {
	ejected, err := client.Ejected(cmd.Context())
	if err != nil {
		return err
	}
	// Whoever may undo need not have the right to read the plugins.
	if invalid, _ := eject.Invalid(cmd.Context(), client); ejected && len(invalid) > 0 && !yes {
		cmd.PrintErrf("Nothing was changed. These plugins are invalid, so behind usher their calls would fail: %s\n"+
			"usher status says why. Mend them, or give --yes.\n", strings.Join(invalid, ", "))
		return errNo
	}
	wasEjected, err := eject.Undo(cmd.Context(), client)
	if err != nil {
		return err
	}
	if !wasEjected {
		cmd.Println("usher is not ejected.")
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), takeoverWithin)
	defer cancel()
	if eject.WaitForTakeover(ctx, client) != nil {
		cmd.Println("usher will take over once it runs and the apiserver reaches it. " +
			"Until then the native webhooks stay in force. See usher status.")
	} else {
		cmd.Println("usher has taken over, and the native webhooks are gone.")
	}
	return nil
}
