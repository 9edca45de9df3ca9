package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/configs"
)

// location is the pair of flags by which a command finds a gateway.
type location struct{ configs.Source }

// refuseArguments is cobra.NoArgs for a command that is easily given a config file by mistake.
func refuseArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q (a config file goes after --config)", args[0])
	}
	return nil
}

// addLocationFlags gives cmd, and the commands under it, --config and --data.
func addLocationFlags(cmd *cobra.Command) *location {
	l := new(location)
	flags := cmd.PersistentFlags()
	flags.StringVarP(&l.File, "config", "c", "", "config `FILE` (default "+configs.SystemFile+", if it exists)")
	flags.StringVar(&l.DataDir, "data", "", "data `DIR`, in place of storage.dir")
	return l
}
