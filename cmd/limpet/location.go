package main

import (
	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/configs"
)

// location is the pair of flags by which a command finds a gateway.
type location struct{ configs.Source }

// addLocationFlags gives cmd, and the commands under it, --config and --data.
func addLocationFlags(cmd *cobra.Command) *location {
	l := new(location)
	flags := cmd.PersistentFlags()
	flags.StringVarP(&l.File, "config", "c", "", "config `FILE` (default "+configs.SystemFile+", if it exists)")
	flags.StringVar(&l.DataDir, "data", "", "data `DIR`, in place of storage.dir")
	return l
}
