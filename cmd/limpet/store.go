package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/storetool"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/store"
)

func newStoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Check, export, back up and restore the data directory"}
	where := addLocationFlags(cmd)
	cmd.AddCommand(newVerifyCommand(where), newExportCommand(where), newBackupCommand(where), newRestoreCommand(where))
	return cmd
}

func newProgress(cmd *cobra.Command, verb string) *storetool.Progress {
	return storetool.NewProgress(cmd.ErrOrStderr(), term.IsTerminal(int(os.Stderr.Fd())), verb)
}

// damageError lists the damage, if there is any, and says what became of the rest.
func damageError(cmd *cobra.Command, damage store.Damage, what, done string) error {
	storetool.PrintDamage(cmd.ErrOrStderr(), "limpet: ", damage)
	switch {
	case len(damage.Losses) > 0:
		return fmt.Errorf("%s is damaged; all that is readable was %s", what, done)
	case damage.Found():
		return fmt.Errorf("%s is damaged, but no data is lost; all of it was %s", what, done)
	default:
		return nil
	}
}

func newVerifyCommand(where *location) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "verify",
		Short:   "Read every byte of a stopped store, and list its queues and any damage",
		Long:    "Read every byte of a stopped store, and list its queues and any damage.\nIt changes nothing, and exits 1 if it finds damage.",
		Example: "  limpet store verify --data /mnt/card/var/lib/limpet",
		Args:    refuseArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := storetool.Verify(where.DataDirs()[0], newProgress(cmd, "reading"))
			if err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			} else {
				err = report.Print(cmd.OutOrStdout())
			}
			if err == nil && !report.OK {
				return errReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newExportCommand(where *location) *cobra.Command {
	return &cobra.Command{
		Use:   "export",
		Short: "Print a stopped store's sessions, retained values and messages as JSON Lines",
		Long: "Print a stopped store's sessions, retained values and messages as JSON Lines.\n" +
			"It changes nothing. Of a damaged store it prints all that is readable, and exits 1.",
		Example: `  limpet store export | jq -r 'select(.type == "message") | .payload'`,
		Args:    refuseArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			damage, err := storetool.Export(where.DataDirs()[0], cmd.OutOrStdout(), newProgress(cmd, "exporting"))
			if err != nil {
				return err
			}
			return damageError(cmd, damage, "the store", "exported")
		},
	}
}

func newBackupCommand(where *location) *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write a consistent, compressed copy of the store, running or stopped",
		Long:    "Write a consistent, compressed copy of the store, running or stopped.\nOf a damaged store it copies all that is readable, and exits 1.",
		Example: "  limpet store backup /media/usb/site.tar.zst",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dirs := where.DataDirs()
			client, err := admin.Dial(cmd.Context(), dirs...)
			if err != nil && !errors.Is(err, admin.ErrNotRunning) {
				return err
			}
			var damage store.Damage
			size, err := storetool.Backup(args[0], dirs[0], newProgress(cmd, "copying"), func(to io.Writer) (err error) {
				if client == nil {
					damage, err = storetool.WriteStopped(dirs[0], to)
					return err
				}
				archive, err := client.Open(cmd.Context(), "/backup", nil)
				if err != nil {
					return err
				}
				defer archive.Close()
				damage, err = store.CopyTar(to, archive)
				return err
			})
			if err != nil {
				return fmt.Errorf("no backup was made: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %d bytes to %s.\n", size, args[0])
			return damageError(cmd, damage, "the store", "backed up")
		},
	}
}

func newRestoreCommand(where *location) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Make a backup the store of a stopped gateway",
		Long:    "Make a backup the store of a stopped gateway, all or nothing.\nFrom a backup of a damaged store it restores all that is readable, and exits 1.",
		Example: "  sudo -u limpet limpet store restore /media/usb/site.tar.zst",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := where.DataDirs()[0]
			damage, err := storetool.Restore(args[0], dir, force, newProgress(cmd, "restoring"))
			switch {
			case errors.Is(err, store.ErrExists):
				return fmt.Errorf("%w; --force replaces it, with all its sessions and messages", err)
			case errors.Is(err, store.ErrLocked):
				return fmt.Errorf("a broker is running in %s; stop it first", dir)
			case err != nil:
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Restored the store in %s.\n", dir)
			return damageError(cmd, damage, "the store in the backup", "restored")
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace a store that is already there")
	return cmd
}
