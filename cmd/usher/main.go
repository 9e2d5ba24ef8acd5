// Command usher is a Kubernetes admission gateway, and the tools around it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // as kubectl has them

	"github.com/usher-gateway/usher/plugins/client"
)

// The exit codes, other than 0.
const (
	exitNo     = 1 // the answer is no: denied, refused, faulty, not found or not ready
	exitInput  = 2 // bad flags or files
	exitAccess = 3 // the gateway or cluster cannot be reached, or does not let the caller in
)

// errNo is the error of a command that has printed why its answer is no.
var errNo = errors.New("no")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "usher",
		Short: "One endpoint for all of a Kubernetes apiserver's webhook calls",
		Long: `usher takes all of a Kubernetes apiserver's webhook calls, routes them to plugins,
merges their patches and gathers their denials into one Status.

Exit codes: 1 the answer is no (denied, refused, faulty, not found, not ready);
2 bad flags or files; 3 no connection, no permission, or not all could be checked.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		serveCommand(), demoCommand(), pluginCommand(), checkCommand(), explainCommand(),
		testCommand(), scanCommand(), overrideCommand(),
		consoleCommand(), decisionsCommand(), adoptCommand(), releaseCommand(),
		importCommand(), renderCommand(), statusCommand(), ejectCommand(), watchdogCommand(), versionCommand(),
	)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(terminal{stdout})
	root.SetErr(terminal{stderr})
	err := root.ExecuteContext(ctx)
	if err != nil && !errors.Is(err, errNo) && !errors.Is(err, errUnknown) {
		fmt.Fprintln(root.ErrOrStderr(), "error:", indent(err.Error()))
	}
	return exitCode(err)
}

func exitCode(err error) int {
	_, isStatus := errors.AsType[*apierrors.StatusError](err)
	_, isTransport := errors.AsType[*url.Error](err)
	switch {
	case err == nil:
		return 0
	case isTransport, apierrors.IsUnauthorized(err), apierrors.IsForbidden(err),
		apierrors.IsInternalError(err), apierrors.IsTooManyRequests(err), errors.Is(err, errUnknown):
		return exitAccess
	case errors.Is(err, errNo) || errors.Is(err, client.ErrNotReady) || isStatus && !apierrors.IsBadRequest(err):
		return exitNo
	}
	return exitInput
}
