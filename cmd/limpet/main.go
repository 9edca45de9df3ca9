// Command limpet is an MQTT broker, cloud bridge and serial port reader for
// small gateways.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// errReported fails a command that has already printed why.
var errReported = errors.New("already reported")

// usageError marks an error from a running command as the caller's mistake.
// What cobra refuses before a command runs counts as one without it.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	os.Exit(execute(newRootCommand(os.Args[1:]), os.Stderr))
}

func newRootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:           "limpet",
		Short:         "An MQTT broker, cloud bridge and serial port reader for small gateways",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRunCommand())
	if len(args) > 0 && args[0] == "run" {
		return root // The broker would hold the other commands and their flags for as long as it runs.
	}
	root.AddCommand(
		newCheckCommand(),
		newReloadCommand(),
		newStatusCommand(),
		newAlarmsCommand(),
		newTopCommand(),
		newLoginCommand(),
		newSessionsCommand(),
		newRetainedCommand(),
		newPubCommand(),
		newSubCommand(),
		newBridgeCommand(),
		newSerialCommand(),
		newFleetCommand(),
		newDiagnoseCommand(),
		newStoreCommand(),
		newPasswdCommand(),
		newImportCommand(),
		newDemoCommand(),
		newVersionCommand(),
	)
	return root
}

// execute runs the command line and returns the exit code.
func execute(root *cobra.Command, stderr io.Writer) int {
	started := false
	prepare(root, &started)
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errReported):
		return exitFailed
	case !started || errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "limpet: %v; see '%s --help'\n", err, cmd.CommandPath())
		return exitUsage
	default:
		fmt.Fprintf(stderr, "limpet: %v\n", err)
		return exitFailed
	}
}

// prepare makes every command note that it got as far as running, and makes
// those that only group others refuse an unknown name.
func prepare(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	} else if cmd.Run == nil {
		cmd.Args = refuseUnknownCommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

func refuseUnknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q (did you mean %s?)", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}
