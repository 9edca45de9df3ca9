package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/diagnose"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

func newDiagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose FILE",
		Short: "Write a small archive for whoever is to find a fault",
		Long: `Write a small archive for whoever is to find a fault.

It is a .tar.gz with the status, the config in force, the recent log and events,
the ports' states, a summary of the store, and versions. It has no secret and no
payload, but it does have addresses, client ids and topics. If the broker is not
running, it has what can be known without it.`,
		Example: "  limpet diagnose gw-17.tar.gz",
		Args:    cobra.ExactArgs(1),
	}
	where := addLocationFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var archive []byte
		client, err := admin.Dial(cmd.Context(), where.DataDirs()...)
		if err == nil {
			archive, err = client.Get(cmd.Context(), "/diagnostics", nil)
		} else if errors.Is(err, admin.ErrNotRunning) {
			fmt.Fprintln(cmd.ErrOrStderr(), "The broker is not running, so there is no status and no log.")
			archive, err = diagnoseStopped(where.Source, err)
		}
		if err != nil {
			return err
		}
		return saveArchive(cmd, args[0], archive)
	}
	return cmd
}

func diagnoseStopped(source configs.Source, notRunning error) ([]byte, error) {
	report := diagnose.Report{Version: buildVersion(), DataDir: source.DataDirs()[0], Problems: []string{notRunning.Error()}}
	var err error
	report.Config, err = loadInForce(source)
	if report.Config != nil {
		report.Mask = report.Config.Mask()
	}
	if refusal, ok := errors.AsType[*configs.Error](err); ok {
		report.Mask = refusal.Mask
		for _, problem := range refusal.Problems {
			report.Problems = append(report.Problems, diagnose.WithoutQuotes(problem.String()))
		}
	}
	return report.Archive()
}

func saveArchive(cmd *cobra.Command, path string, archive []byte) error {
	if err := atomicfile.Replace(path, archive); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, %d bytes.\n", path, len(archive))
	return err
}
