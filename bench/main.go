// Command bench compares usher with native webhooks, through a real kube-apiserver.
// It also compares usher alone with a plain proxy. Each figure is a ratio within
// one run: the two sides take turns, and every answer is checked.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/usher-gateway/usher/deploy/rig"
)

// bench is what all measurements share.
type bench struct {
	dir, usher string
	rounds     int
	// scale multiplies the number of requests in a turn.
	scale float64
	only  *regexp.Regexp
	// profiles is the folder for the apiservers' CPU profiles, or empty.
	profiles string
	plugins  *plugins
	report   report
}

func main() {
	b := new(bench)
	flag.IntVar(&b.rounds, "rounds", 5, "how many turns each side takes")
	flag.Float64Var(&b.scale, "scale", 1, "multiplies the requests in a turn")
	only := flag.String("only", "", "run only the work whose name matches this regular expression")
	chart := flag.String("chart", "", "draw the chart into this SVG file")
	flag.StringVar(&b.profiles, "profile", "", "save CPU profiles of the add-on rows' apiservers in this folder")
	proxy := flag.String("proxy", "", "be the plain proxy, with the files in this folder")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *proxy != "" {
		err = serveProxy(*proxy, flag.Arg(0), flag.Arg(1))
	} else {
		err = b.run(ctx, *only, *chart)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, only, chart string) (err error) {
	b.only, err = regexp.Compile(only)
	if err != nil {
		return err
	}
	b.dir, err = os.MkdirTemp("", "usher-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	b.usher, err = rig.Build(b.dir)
	if err != nil {
		return err
	}
	b.plugins, err = startPlugins(ctx, b.dir)
	if err != nil {
		return err
	}
	defer b.plugins.server.Close()
	err = b.withAddons(ctx)
	if err == nil {
		err = b.throughAPIServer(ctx)
	}
	if err == nil {
		err = b.withScans(ctx)
	}
	if err == nil {
		err = b.alone(ctx)
	}
	b.report.print(os.Stdout)
	if chart != "" && err == nil {
		err = os.WriteFile(chart, b.report.chart(), 0o644) //nolint:gosec // a picture for the docs
	}
	return errors.Join(err, ctx.Err())
}
