package main

import (
	"bufio"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// handoverFlags are what adopt and release have in common.
type handoverFlags struct {
	cluster        clusterFlags
	files          filenames
	all, yes, plan bool
	timeout        time.Duration
}

func (f *handoverFlags) flags(cmd *cobra.Command, filesOf string) {
	f.cluster.flags(cmd)
	f.files.flag(cmd, filesOf)
	cmd.Flags().BoolVar(&f.all, "all", false, "all webhook configurations")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&f.plan, "plan", false, "only show the plan")
}

// check takes no name for --all only if the command changes nothing.
func (f *handoverFlags) check(names []string, onlyShow bool) error {
	switch {
	case f.all && len(names) > 0:
		return errors.New("give names or --all, not both")
	case !f.all && len(names) == 0 && !onlyShow:
		return errors.New("name a webhook configuration, or give --all")
	case slices.Contains(names, ""):
		return errors.New("a name is empty")
	case f.timeout < 0:
		return errors.New("--timeout must not be negative")
	}
	return nil
}

// agreed asks the user. An interrupt is a no.
func agreed(cmd *cobra.Command, question string) bool {
	cmd.Print(question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- answer
	}()
	select {
	case answer := <-answers:
		if strings.HasPrefix(strings.ToLower(answer), "y") {
			return true
		}
	case <-cmd.Context().Done():
	}
	cmd.Println("\nNothing was changed. With --yes it does not ask.")
	return false
}
