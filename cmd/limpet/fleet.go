package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

func newFleetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "See and configure many gateways through the broker that they bridge into",
		Example: `  limpet fleet keygen fleet
  limpet fleet list --url mqtts://broker.example.com
  limpet fleet push site/limpet.toml --to gw-17 --url mqtts://broker.example.com --key fleet`,
	}
	cmd.AddCommand(newKeygenCommand(), newFleetListCommand(), newPushCommand(), newFleetDiagnoseCommand(), newRevertCommand())
	return cmd
}

func newKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen KEY",
		Short: "Make the key that signs pushes, as KEY, and the gateways' KEY.pub",
		Long: `Make the key that signs pushes, as KEY, and the gateways' KEY.pub.

Whoever has KEY controls every gateway whose fleet.public_key_file is KEY.pub.
Keep it off the gateways, and keep a copy: no push can replace it.`,
		Example: "  limpet fleet keygen ~/keys/fleet",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			private, public, err := fleet.NewKeyPair()
			if err != nil {
				return err
			}
			if err := os.MkdirAll(filepath.Dir(args[0]), 0o700); err != nil {
				return err
			}
			if err := createFile(args[0], private, 0o600); err != nil {
				return err
			}
			if err := createFile(args[0]+".pub", public, 0o644); err != nil {
				return errors.Join(err, os.Remove(args[0]))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote %[1]s, which stays with you, and %[1]s.pub, for the gateways.\n", args[0])
			return err
		},
	}
}

// createFile never replaces one, as a key that is lost locks a fleet for good.
func createFile(path string, data []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists, and gateways may depend on it; choose another name", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func newRevertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revert",
		Short:   "On a gateway: return from a pushed config to its own file, until the next push",
		Example: "  sudo limpet fleet revert",
		Args:    refuseArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	broker := addRemoteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var result configs.ReloadResult
		text, err := broker.post(cmd, "/revert", struct{}{}, &result)
		if errors.Is(err, admin.ErrNotRunning) {
			result.File = broker.where.Path()
			text, err = []byte(`{"ok":true}`), revertStopped(broker.where.Source)
		}
		if err != nil {
			return err
		}
		return broker.print(cmd, text, func() {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is in force, until the next push.\n", display.Text(result.File))
		})
	}
	return cmd
}

func revertStopped(source configs.Source) error {
	var retention string
	if config, err := loadInForce(source); err == nil {
		retention = config.Retention(edge.Unlimited, nil)
	}
	return fleet.RevertStopped(source.DataDirs()[0], retention)
}

// loadInForce loads the config that a start would run on.
func loadInForce(source configs.Source) (*configs.Config, error) {
	config, err := configs.Load(source)
	if err != nil || config.Fleet == nil {
		return config, err
	}
	choice := fleet.Stored(config.Storage.Dir)
	if choice.Push != nil {
		if config, err = config.WithProvenPush(choice.Push); err != nil {
			return nil, err
		}
	}
	return config.Keeping(choice.Retention), nil
}
