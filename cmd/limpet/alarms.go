package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

func newAlarmsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "alarms", Short: "See what needs attention, and clear the alarm for a past loss",
		Example: "  limpet alarms list\n  limpet alarms clear storage/damage",
	}
	broker := addRemoteFlags(cmd)
	cmd.AddCommand(&cobra.Command{
		Use: "list", Short: "Show the alarms that are raised", Example: "  limpet alarms list",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var alarms []edge.Alarm
			return broker.show(cmd, "/alarms", nil, &alarms, func() {
				if len(alarms) == 0 {
					fmt.Fprintln(cmd.OutOrStdout(), "No alarms.")
				}
				display.Alarms(cmd.OutOrStdout(), alarms)
			})
		},
	}, &cobra.Command{
		Use: "clear NAME", Short: "End an alarm that tells of a loss or a refusal", Example: "  limpet alarms clear storage/damage",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeAlarm(broker),
		RunE: func(cmd *cobra.Command, args []string) error {
			return broker.change(cmd, "/alarms/clear", admin.AlarmRequest{Name: args[0]}, func(int64) string { return "Cleared." })
		},
	})
	return cmd
}

func completeAlarm(broker *remote) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var alarms []edge.Alarm
		if len(args) == 0 {
			_, _ = broker.get(cmd, "/alarms", nil, &alarms) // No broker, no offers.
		}
		var names []string
		for _, alarm := range alarms {
			if alarm.Clearable {
				names = append(names, alarm.Name)
			}
		}
		return completions(names, typed)
	}
}
