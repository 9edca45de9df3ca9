package main

import (
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether data is flowing and, if not, why",
		Example: `  limpet status
  limpet status --json | jq .alarms`,
		Args: refuseArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	broker := addRemoteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var status display.Status
		return broker.show(cmd, "/status", nil, &status, func() { display.Overview(cmd.OutOrStdout(), &status) })
	}
	return cmd
}

func newReloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Apply the config now, and show what changed or why it was refused",
		Long: `Apply the config now, and show what changed or why it was refused.

A config is applied wholly or not at all; a refusal exits with 1. Saving the
file applies it too, so there may be nothing left to change.`,
		Example: "  limpet check && limpet reload",
		Args:    refuseArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	broker := addRemoteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var result configs.ReloadResult
		text, err := broker.post(cmd, "/reload", struct{}{}, &result)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if !result.OK {
			out = cmd.ErrOrStderr()
		}
		if err := broker.print(cmd, text, func() { display.Reload(out, &result) }); err != nil || result.OK {
			return err
		}
		return errReported
	}
	return cmd
}

func newLoginCommand() *cobra.Command {
	var readOnly, tokenOnly bool
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Print a link that logs a browser in to the console",
		Long: `Print a link that logs a browser in to the console.

The link holds the token, so treat it as a password. From another computer,
open a tunnel first:

  ssh -L 8183:127.0.0.1:8183 GATEWAY`,
		Example: `  limpet login
  limpet login --read-only --token     # for Prometheus`,
		Args: refuseArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	broker := addRemoteFlags(cmd)
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "use the token that can see everything and change nothing")
	cmd.Flags().BoolVar(&tokenOnly, "token", false, "print only the token")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var link admin.Link
		return broker.show(cmd, "/link", url.Values{"read_only": {strconv.FormatBool(readOnly)}}, &link, func() {
			if tokenOnly {
				fmt.Fprintln(cmd.OutOrStdout(), link.Token)
			} else {
				fmt.Fprintln(cmd.OutOrStdout(), link.URL)
			}
		})
	}
	return cmd
}
