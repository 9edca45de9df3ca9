package main

import (
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

var sessionSortKeys = []string{"client_id", "queued_messages", "queued_bytes", "oldest_age", "last_seen", "received", "sent", "dropped"}

func newSessionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sessions",
		Short: "See and manage sessions, online and offline",
		Long: `See and manage sessions, online and offline.

A client id with characters that cannot be shown is printed as $'...', which a
shell takes as it is. Put -- before an id that starts with a dash.`,
		Example: `  limpet sessions list --sort queued_bytes
  limpet sessions show sensor-17`,
	}
	broker := addRemoteFlags(cmd)
	cmd.AddCommand(newSessionsListCommand(broker), newSessionsShowCommand(broker), newPruneCommand(broker),
		newSubscribeCommand(broker), newUnsubscribeCommand(broker))
	for _, action := range sessionActions() {
		cmd.AddCommand(action.command(broker))
	}
	return cmd
}

func newSessionsListCommand(broker *remote) *cobra.Command {
	var state, kind, sort, order string
	var queued bool
	var offset, limit int
	cmd := &cobra.Command{
		Use:   "list [SEARCH]",
		Short: "List sessions, or those with SEARCH in their client id, user or address",
		Example: `  limpet sessions list
  limpet sessions list 192.168.1.
  limpet sessions list --state offline --queued --sort queued_bytes --limit 10`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	choiceFlag(cmd, &state, "state", "", "only this `STATE`", "connected", "offline")
	choiceFlag(cmd, &kind, "type", "", "only this `TYPE`", "device", "application", "bridge", "serial", "shared")
	choiceFlag(cmd, &sort, "sort", "client_id", "order by this `KEY`", sessionSortKeys...)
	choiceFlag(cmd, &order, "order", "", "the `ORDER`, if not largest first", "asc", "desc")
	cmd.Flags().BoolVar(&queued, "queued", false, "only those with queued messages")
	cmd.Flags().IntVar(&offset, "offset", 0, "skip the first `N`")
	cmd.Flags().IntVar(&limit, "limit", 100, "show at most `N`; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if limit < 0 {
			return usagef("--limit cannot be negative")
		}
		query := url.Values{"search": args, "state": {state}, "type": {kind}, "sort": {sort}, "order": {order}, "queued": {strconv.FormatBool(queued)}}
		list, err := listSessions(cmd, broker, query, offset, limit)
		if err != nil {
			return err
		}
		return broker.printValue(cmd, list, func() {
			if list.Total == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "No sessions match.")
				return
			}
			display.Sessions(cmd.OutOrStdout(), list.Sessions)
			if shown := len(list.Sessions); shown < list.Total {
				fmt.Fprintf(cmd.ErrOrStderr(), "%d of %d shown; see --offset and --limit.\n", shown, list.Total)
			}
		})
	}
	return cmd
}

// pageSize returns how many to ask for, having some of a limit that may be zero for all.
func pageSize(have, limit int) int {
	if limit == 0 {
		return admin.PageMax
	}
	return min(limit-have, admin.PageMax)
}

func listSessions(cmd *cobra.Command, broker *remote, query url.Values, offset, limit int) (ops.SessionPage, error) {
	list := ops.SessionPage{Sessions: []ops.SessionInfo{}}
	for asked := 0; pageSize(asked, limit) > 0 && (asked == 0 || offset+asked < list.Total); asked += pageSize(asked, limit) {
		query.Set("offset", strconv.Itoa(offset+asked))
		query.Set("limit", strconv.Itoa(pageSize(asked, limit)))
		var page ops.SessionPage
		if _, err := broker.get(cmd, "/sessions", query, &page); err != nil {
			return list, err
		}
		list.Total, list.Sessions = page.Total, append(list.Sessions, page.Sessions...)
	}
	return list, nil
}

func newSessionsShowCommand(broker *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "show ID",
		Short:   "Show a session with its queue, counters and subscriptions",
		Example: "  limpet sessions show sensor-17\n  limpet sessions show '$bridge/cloud'",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeSession(broker, ""),
		RunE: func(cmd *cobra.Command, args []string) error {
			var detail ops.SessionDetail
			return broker.show(cmd, "/session", url.Values{"client_id": args}, &detail, func() { display.Session(cmd.OutOrStdout(), &detail) })
		},
	}
}

// completeSession offers client ids for the first argument, in one state if that is given.
func completeSession(broker *remote, state string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var ids []string
		if len(args) == 0 {
			list, _ := listSessions(cmd, broker, url.Values{"search": {typed}, "state": {state}}, 0, admin.PageMax) // No broker, no offers.
			for i := range list.Sessions {
				ids = append(ids, list.Sessions[i].ClientID)
			}
		}
		return completions(ids, typed)
	}
}
