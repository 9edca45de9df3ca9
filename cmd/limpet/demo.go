package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/demo"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Try Limpet with simulated sensors and a simulated cloud",
		Long: `Try Limpet with simulated sensors and a simulated cloud.

A gateway reads three sensors on pseudo-terminals and bridges to a second
Limpet. Space takes the uplink down and up again; q or Ctrl-C quits. It listens
only on loopback, and deletes all its files when it ends.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return demo.Run(cmd.Context(), buildVersion(), os.Stdin, os.Stdout)
		},
	}
}
