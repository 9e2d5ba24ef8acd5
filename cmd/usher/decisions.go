package main

import "github.com/spf13/cobra"

func decisionsCommand() *cobra.Command { return &cobra.Command{Use: "decisions"} }
