package main

import (
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// sessionAction is a command that needs nothing but a client id.
type sessionAction struct {
	name, short string
	state       string // of the sessions that it is for, or "" for any
	describe    func(id string, count int64) string
}

func sessionActions() []sessionAction {
	return []sessionAction{
		{"disconnect", "Disconnect a connected client, which publishes its will", "connected",
			func(id string, _ int64) string { return "Disconnected " + id + "." }},
		{"remove", "Remove an offline session with its subscriptions and queue", "offline",
			func(id string, n int64) string {
				return "Removed " + id + " with " + display.Count(n, "queued message") + "."
			}},
		{"purge", "Discard all that is queued for a session", "",
			func(id string, n int64) string { return "Discarded " + display.Count(n, "message") + " of " + id + "." }},
		{"reset-counters", "Zero a session's counters", "",
			func(id string, _ int64) string { return "Reset the counters of " + id + "." }},
	}
}

func (a sessionAction) command(broker *remote) *cobra.Command {
	var request admin.RemoveRequest // which is the others' too, without its flag
	cmd := &cobra.Command{
		Use: a.name + " ID", Short: a.short, Example: "  limpet sessions " + a.name + " sensor-17",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeSession(broker, a.state),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ClientID = args[0]
			return broker.change(cmd, "/session/"+a.name, request, func(count int64) string {
				return a.describe(display.Name(args[0]), count)
			})
		},
	}
	if a.name == "remove" {
		addDiscardSharedFlag(cmd, &request.DiscardShared)
	}
	return cmd
}

func addDiscardSharedFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "discard-shared", false, "go ahead though a shared subscription loses its last member, and so its queue")
}

func newSubscribeCommand(broker *remote) *cobra.Command {
	var request admin.SubscribeRequest
	cmd := &cobra.Command{
		Use:   "subscribe ID FILTER",
		Short: "Add a subscription to a session, or change its options",
		Long: `Add a subscription to a session, online or not, or change its options.

It is as durable as the client's own SUBSCRIBE, and like that it sets every
option anew. Only a new filter gets the retained values.`,
		Example: `  limpet sessions subscribe historian 'sensors/#'
  limpet sessions subscribe historian 'plant/#' --qos 2 --replaces 'sensors/#'`,
		Args: cobra.ExactArgs(2), ValidArgsFunction: completeSubscription(broker),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ClientID, request.Filter = args[0], args[1]
			return broker.change(cmd, "/session/subscribe", request, func(int64) string {
				return "Subscribed " + display.Name(args[0]) + " to " + display.Name(args[1]) + "."
			})
		},
	}
	flags := cmd.Flags()
	flags.Uint8VarP(&request.QoS, "qos", "q", 1, "the highest `QoS` to deliver at")
	flags.BoolVar(&request.NoLocal, "no-local", false, "do not send the client its own messages")
	flags.BoolVar(&request.RetainAsPublished, "retain-as-published", false, "keep the retain flag of live messages")
	flags.Uint8Var(&request.RetainHandling, "retain-handling", 0, "MQTT's Retain Handling, a `number`: 2 sends no retained values")
	flags.Uint32Var(&request.Identifier, "identifier", 0, "the subscription identifier, a `number`")
	flags.StringVar(&request.Replaces, "replaces", "", "delete this `FILTER` in the same step")
	addDiscardSharedFlag(cmd, &request.DiscardShared)
	return cmd
}

func newUnsubscribeCommand(broker *remote) *cobra.Command {
	var request admin.UnsubscribeRequest
	cmd := &cobra.Command{
		Use:     "unsubscribe ID FILTER",
		Short:   "Delete a session's subscription, and leave what it has queued",
		Example: "  limpet sessions unsubscribe historian 'debug/#'",
		Args:    cobra.ExactArgs(2), ValidArgsFunction: completeSubscription(broker),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ClientID, request.Filter = args[0], args[1]
			return broker.change(cmd, "/session/unsubscribe", request, func(int64) string {
				return "Unsubscribed " + display.Name(args[0]) + " from " + display.Name(args[1]) + "."
			})
		},
	}
	addDiscardSharedFlag(cmd, &request.DiscardShared)
	return cmd
}

// completeSubscription offers a client id, and then its filters.
func completeSubscription(broker *remote) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) != 1 {
			return completeSession(broker, "")(cmd, args, typed)
		}
		var detail ops.SessionDetail
		_, _ = broker.get(cmd, "/session", url.Values{"client_id": args}, &detail) // No session, no offers.
		var filters []string
		for _, sub := range detail.Subscriptions {
			filters = append(filters, sub.Filter)
		}
		return completions(filters, typed)
	}
}

func newPruneCommand(broker *remote) *cobra.Command {
	var offlineFor string
	cmd := &cobra.Command{
		Use:   "prune --offline-for TIME",
		Short: "Remove the sessions that have been offline for long",
		Long: `Remove the sessions that have been offline for long, with their queues.

It shows them first and asks; a script needs --yes. A bridge's spool is never
pruned.`,
		Example: `  limpet sessions prune --offline-for 7d
  limpet sessions prune --offline-for 12h --dry-run --json`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&offlineFor, "offline-for", "", "the least `TIME` offline, such as 12h or 7d")
	consent := addConsentFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		age, err := configs.ParseDuration(offlineFor)
		if err != nil || age < time.Second {
			return usagef("--offline-for takes a time of at least 1s, such as 12h or 7d")
		}
		request := admin.PruneRequest{OfflineForSeconds: age.Seconds(), Scope: ops.Scope{Preview: !consent.yes}}
		shown, err := prune(cmd, broker, request)
		if err != nil || consent.yes || shown.Count == 0 || consent.dryRun {
			return err
		}
		if err := confirm(cmd); err != nil {
			return err
		}
		request.Scope = ops.Scope{AsOf: shown.AsOf}
		_, err = prune(cmd, broker, request)
		return err
	}
	return cmd
}

func prune(cmd *cobra.Command, broker *remote, request admin.PruneRequest) (pruned ops.Pruned, _ error) {
	text, err := broker.post(cmd, "/sessions/prune", request, &pruned)
	if err != nil {
		return pruned, err
	}
	verb := "Removed"
	if request.Preview {
		verb = "Would remove"
	}
	return pruned, broker.print(cmd, text, func() { display.Pruned(cmd.OutOrStdout(), verb, &pruned) })
}
