package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs"
)

func newCheckCommand() *cobra.Command {
	var show, list bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the config and every file that it names",
		Long: `Check the config and every file that it names.

Each problem is printed with its file, line, cause and fix, and the exit code is
then 1. Warnings do not fail the check.`,
		Args: refuseArguments,
	}
	where := addLocationFlags(cmd)
	cmd.Flags().BoolVar(&show, "print", false, "print the effective config, with secrets hidden")
	cmd.Flags().BoolVar(&list, "files", false, "list the files that the config is made from, or would be if they were there")
	cmd.MarkFlagsMutuallyExclusive("print", "files")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return check(cmd, where.Source, show, list) }
	return cmd
}

func check(cmd *cobra.Command, source configs.Source, show, list bool) error {
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	source.ShowVariables = true
	config, err := configs.Load(source)
	if err != nil {
		return reportProblems(cmd, err)
	}
	for _, warning := range config.Warnings {
		warning.Message = "warning: " + warning.Message
		fmt.Fprintln(stderr, warning)
	}
	if push := fleet.Stored(config.Storage.Dir).Push; push != nil && config.Fleet != nil {
		fmt.Fprintf(stderr, "warning: push %d from the fleet is in force in place of this config; 'limpet fleet revert' ends that\n", push.Serial)
	}
	switch {
	case show:
		_, err = fmt.Fprint(stdout, config)
	case list:
		_, err = fmt.Fprintln(stdout, strings.Join(config.Inputs.Files(), "\n"))
	case config.Path == "":
		_, err = fmt.Fprintf(stdout, "There is no %s, so the defaults apply; --print shows them.\n", configs.SystemFile)
	default:
		_, err = fmt.Fprintf(stdout, "%s: ok\n", config.Path)
	}
	return err
}

// reportProblems prints each problem of a refused config on a line of its own.
func reportProblems(cmd *cobra.Command, err error) error {
	refusal, ok := errors.AsType[*configs.Error](err)
	if !ok {
		return err
	}
	for _, problem := range refusal.Problems {
		fmt.Fprintln(cmd.ErrOrStderr(), problem)
	}
	return errReported
}
