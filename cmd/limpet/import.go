package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/configs/mosquitto"
)

func newImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "import MOSQUITTO_CONF",
		Short: "Print a Mosquitto setup as Limpet config",
		Long: `Print a Mosquitto setup as Limpet config.

Each option that has no equivalent is listed with the reason, in comments at the
end. A listener that relied on a restriction that Limpet lacks admits nobody.
The output holds the bridges' passwords, so keep it private.`,
		Example: "  limpet import /etc/mosquitto/mosquitto.conf > limpet.toml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := mosquitto.Import(args[0])
			if err != nil {
				return err
			}
			if _, err := fmt.Fprint(cmd.OutOrStdout(), result.TOML); err != nil {
				return err
			}
			if !term.IsTerminal(int(os.Stdout.Fd())) { // or the user has just seen them
				for _, note := range slices.Concat(result.Notes, result.Obstacles) {
					fmt.Fprintln(cmd.ErrOrStderr(), note)
				}
			}
			if len(result.Obstacles) > 0 {
				return errors.New("the config does not yet do what Mosquitto did; change the lines named last, and import again")
			}
			return nil
		},
	}
}
