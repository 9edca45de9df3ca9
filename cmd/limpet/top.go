package main

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/ops"
	"github.com/limpet-mqtt/limpet/edge/sleep"
)

const shortestTopInterval = 100 * time.Millisecond

type top struct {
	broker   *remote
	interval time.Duration
	count    int
	sort     string

	sessions []ops.SessionInfo // of the last frame
	listedAt time.Time
}

func newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch the status and the largest queues, live",
		Long: `Watch the status and the largest queues, live. Press q to leave.

Into a pipe it prints one report after another, and with --json a line of
status for each.`,
		Example: `  limpet top
  limpet top --sort received
  limpet top --json --interval 10s --count 6`,
		Args: refuseArguments, ValidArgsFunction: cobra.NoFileCompletions,
	}
	t := &top{broker: addRemoteFlags(cmd)}
	cmd.Flags().DurationVar(&t.interval, "interval", 2*time.Second, "`time` between reports")
	cmd.Flags().IntVarP(&t.count, "count", "n", 0, "exit after `N` reports")
	choiceFlag(cmd, &t.sort, "sort", "queued_messages", "order sessions by this `KEY`", sessionSortKeys...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if t.interval < shortestTopInterval || t.count < 0 {
			return usagef("--interval takes at least %v, and --count a positive number", shortestTopInterval)
		}
		return t.run(cmd)
	}
	return cmd
}

func (t *top) run(cmd *cobra.Command) error {
	ctx, quit := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer quit()
	cmd.SetContext(ctx)
	frame, err := t.frame(cmd)
	if err != nil {
		return err
	}
	var screen *display.Screen
	if !t.broker.asJSON && t.count == 0 {
		if screen = display.OpenScreen(os.Stdin, os.Stdout, quit); screen != nil {
			defer screen.Close()
		}
	}
	for shown := 1; ; shown++ {
		switch {
		case screen != nil && err != nil:
			screen.Draw(fmt.Sprintf("%v\nStill trying. Press q to leave.", err)) // It may be restarting.
		case screen != nil:
			screen.Draw(frame)
		case err != nil:
			return err
		default:
			fmt.Fprint(cmd.OutOrStdout(), frame)
		}
		if shown == t.count || !sleep.For(ctx, t.interval) {
			return nil
		}
		if frame, err = t.frame(cmd); ctx.Err() != nil {
			return nil
		}
	}
}

func (t *top) frame(cmd *cobra.Command) (string, error) {
	var out bytes.Buffer
	var status display.Status
	text, err := t.broker.get(cmd, "/status", nil, &status)
	if err != nil {
		return "", err
	}
	if t.broker.asJSON {
		err = display.JSON(&out, text)
		return out.String(), err
	}
	var page ops.SessionPage
	if _, err := t.broker.get(cmd, "/sessions", url.Values{"sort": {t.sort}, "limit": {"40"}}, &page); err != nil {
		return "", err
	}
	display.Overview(&out, &status)
	fmt.Fprintln(&out)
	if len(page.Sessions) > 0 {
		display.Activity(&out, page.Sessions, t.sessions, time.Since(t.listedAt))
		fmt.Fprintln(&out)
	}
	t.sessions, t.listedAt = page.Sessions, time.Now()
	return out.String(), nil
}
