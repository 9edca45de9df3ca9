package main

import (
	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/gateway"
	"github.com/limpet-mqtt/limpet/configs"
)

func newRunCommand() *cobra.Command {
	var standby bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the broker, its bridges and its serial ports",
		Long: `Run the broker, its bridges and its serial ports.

With no config, it serves anonymous clients on 127.0.0.1:1883 and stores in
./limpet-data. Saving the config, or SIGHUP, applies it live. SIGTERM commits
and exits.`,
		Args: refuseArguments,
	}
	where := addLocationFlags(cmd)
	cmd.Flags().StringVar(&where.Listen, "listen", "", "serve only this `ADDRESS`; anonymous clients are admitted only if it is loopback")
	cmd.Flags().BoolVar(&standby, "standby", false, "wait until the process that holds the data directory ends, then take over")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := configs.CheckAddress(where.Listen); err != nil && cmd.Flags().Changed("listen") {
			return usagef("--listen: %w", err)
		}
		return gateway.Run(cmd.Context(), gateway.Options{
			Source:    where.Source,
			Standby:   standby,
			Version:   buildVersion(),
			LogOutput: cmd.ErrOrStderr(),
		})
	}
	return cmd
}
