package main

import (
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/bridge"
	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/admin"
)

func newBridgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bridge", Short: "See the bridges, and deal with their dead letters",
		Example: "  limpet bridge list\n  limpet bridge dead-letters list cloud",
	}
	broker := addRemoteFlags(cmd)
	letters := &cobra.Command{
		Use: "dead-letters", Short: "Deal with the messages that an upstream would not take",
		Example: "  limpet bridge dead-letters list cloud\n  limpet bridge dead-letters retry cloud",
	}
	letters.AddCommand(
		newDeadLettersListCommand(broker),
		newDeadLettersCommand(broker, "retry", "Move a bridge's dead letters to the end of its spool", "Requeued"),
		newDeadLettersCommand(broker, "clear", "Discard a bridge's dead letters", "Discarded"),
	)
	cmd.AddCommand(letters, &cobra.Command{
		Use:     "list",
		Short:   "Show each bridge's state and spool",
		Example: "  limpet bridge list\n  limpet bridge list --json | jq '.[].bytes_today'",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var bridges []bridge.Status
			return broker.show(cmd, "/bridges", nil, &bridges, func() { display.Bridges(cmd.OutOrStdout(), bridges) })
		},
	})
	return cmd
}

func newDeadLettersListCommand(broker *remote) *cobra.Command {
	var limit int
	var after uint64
	cmd := &cobra.Command{
		Use:     "list NAME",
		Short:   "List a bridge's oldest dead letters; --json has their whole payloads",
		Example: "  limpet bridge dead-letters list cloud",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeBridge(broker),
		RunE: func(cmd *cobra.Command, args []string) error {
			var letters []admin.DeadLetter
			query := url.Values{"name": args, "after": {strconv.FormatUint(after, 10)}, "limit": {strconv.Itoa(limit)}, "max_payload": {broker.payloadLimit()}}
			return broker.show(cmd, "/bridges/dead-letters", query, &letters, func() { display.DeadLetters(cmd.OutOrStdout(), letters) })
		},
	}
	cmd.Flags().IntVar(&limit, "limit", 100, "show at most `N`, up to 1000")
	cmd.Flags().Uint64Var(&after, "after", 0, "start after this `ID`")
	return cmd
}

func newDeadLettersCommand(broker *remote, name, short, verb string) *cobra.Command {
	var request admin.DeadLetterRequest
	cmd := &cobra.Command{
		Use: name + " NAME", Short: short, Example: "  limpet bridge dead-letters " + name + " cloud",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeBridge(broker),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[0]
			return broker.change(cmd, "/bridges/dead-letters/"+name, request, func(count int64) string {
				return verb + " " + display.Count(count, "dead letter") + "."
			})
		},
	}
	cmd.Flags().Uint64Var(&request.ID, "id", 0, "only the one with this `ID`, as list shows it")
	return cmd
}

func completeBridge(broker *remote) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var bridges []bridge.Status
		if len(args) == 0 {
			_, _ = broker.get(cmd, "/bridges", nil, &bridges) // No broker, no offers.
		}
		var names []string
		for i := range bridges {
			names = append(names, bridges[i].Name)
		}
		return completions(names, typed)
	}
}
