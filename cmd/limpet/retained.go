package main

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

func newRetainedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retained", Short: "List and delete retained values",
		Example: "  limpet retained list 'sensors/#'\n  limpet retained delete sensors/old",
	}
	broker := addRemoteFlags(cmd)
	cmd.AddCommand(newRetainedListCommand(broker), newRetainedDeleteCommand(broker))
	return cmd
}

func newRetainedListCommand(broker *remote) *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "list [FILTER]",
		Short: "List retained values; --json has their whole payloads",
		Example: `  limpet retained list
  limpet retained list 'sensors/+/temperature'
  limpet retained list '$SYS/#'`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().IntVar(&limit, "limit", 0, "show at most `N`; 0 for all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if limit < 0 {
			return usagef("--limit cannot be negative")
		}
		list, err := listRetained(cmd, broker, url.Values{"filter": args, "max_payload": {broker.payloadLimit()}}, limit)
		if err != nil {
			return err
		}
		return broker.printValue(cmd, list, func() {
			if len(list.Messages) == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "No retained values match.")
				return
			}
			if display.Retained(cmd.OutOrStdout(), list.Messages); list.Next != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "There are more; see --limit.")
			}
		})
	}
	return cmd
}

// payloadLimit asks for whole payloads for JSON, and for their starts for a table.
func (r *remote) payloadLimit() string {
	if r.asJSON {
		return "0"
	}
	return strconv.Itoa(display.PayloadBytes)
}

func listRetained(cmd *cobra.Command, broker *remote, query url.Values, limit int) (admin.RetainedPage, error) {
	list := admin.RetainedPage{Messages: []admin.Message{}}
	for more := true; more; more = list.Next != "" && pageSize(len(list.Messages), limit) > 0 {
		query.Set("after", list.Next)
		query.Set("limit", strconv.Itoa(pageSize(len(list.Messages), limit)))
		var page admin.RetainedPage
		if _, err := broker.get(cmd, "/retained", query, &page); err != nil {
			return list, err
		}
		list.Messages, list.Next = append(list.Messages, page.Messages...), page.Next
	}
	return list, nil
}

func newRetainedDeleteCommand(broker *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete FILTER",
		Short: "Delete the retained values that match a filter",
		Long: `Delete the retained values that match a filter. Subscribers are not told.

With a wildcard it says how many would go and asks; a script needs --yes.`,
		Example: `  limpet retained delete sensors/old
  limpet retained delete 'test/#' --yes`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	consent := addConsentFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := admin.DeleteRequest{Filter: args[0]}
		if consent.dryRun || !consent.yes && strings.ContainsAny(request.Filter, "+#") {
			var preview ops.Count
			text, err := broker.post(cmd, "/retained/delete", admin.DeleteRequest{Filter: request.Filter, Scope: ops.Scope{Preview: true}}, &preview)
			if err == nil {
				err = broker.print(cmd, text, func() {
					fmt.Fprintf(cmd.OutOrStdout(), "Would delete %s.\n", display.Count(preview.Count, "retained value"))
				})
			}
			if err != nil || preview.Count == 0 || consent.dryRun {
				return err
			}
			if err := confirm(cmd); err != nil {
				return err
			}
			request.AsOf = preview.AsOf
		}
		return broker.change(cmd, "/retained/delete", request, func(count int64) string {
			return "Deleted " + display.Count(count, "retained value") + "."
		})
	}
	return cmd
}
