package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/configs"
)

func newCheckCommand() *cobra.Command {
	var show bool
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
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return check(cmd, where.Source, show) }
	return cmd
}

func check(cmd *cobra.Command, source configs.Source, show bool) error {
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	config, err := configs.Load(source)
	if refusal, ok := errors.AsType[*configs.Error](err); ok {
		for _, problem := range refusal.Problems {
			fmt.Fprintln(stderr, problem)
		}
		return errReported
	} else if err != nil {
		return err
	}
	for _, warning := range config.Warnings {
		warning.Message = "warning: " + warning.Message
		fmt.Fprintln(stderr, warning)
	}
	switch {
	case show:
		_, err = fmt.Fprint(stdout, config)
	case config.Path == "":
		_, err = fmt.Fprintf(stdout, "There is no %s, so the defaults apply; --print shows them.\n", configs.SystemFile)
	default:
		_, err = fmt.Fprintf(stdout, "%s: ok\n", config.Path)
	}
	return err
}
