package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// pubBytesMax is what fits a request once it is encoded.
const pubBytesMax = 5 << 20

func newPubCommand() *cobra.Command {
	request := admin.PublishRequest{Encoding: "base64"}
	cmd := &cobra.Command{
		Use:   "pub TOPIC MESSAGE",
		Short: "Publish a message through the running broker",
		Long: `Publish a message through the running broker, with no need of a password.

A MESSAGE of - is read from standard input. At QoS 1, success means what a
PUBACK does. Put -- before a message that starts with a dash.`,
		Example: `  limpet pub sensors/test 21.5
  limpet pub --retain config/mode - < mode.json
  limpet pub sensors/freezer -- -18`,
		Args: cobra.ExactArgs(2), ValidArgsFunction: cobra.NoFileCompletions,
	}
	broker := addRemoteFlags(cmd)
	cmd.Flags().Uint8VarP(&request.QoS, "qos", "q", 1, "the `QoS`: 0 or 1")
	cmd.Flags().BoolVarP(&request.Retain, "retain", "r", false, "keep it as the topic's retained value")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := checkNames(args[0]); err != nil {
			return err
		}
		payload := []byte(args[1])
		if args[1] == "-" {
			if payload, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), pubBytesMax+1)); err != nil {
				return err
			}
		}
		if len(payload) > pubBytesMax {
			return fmt.Errorf("the message is over %d MiB; use an MQTT client", pubBytesMax>>20)
		}
		request.Topic, request.Payload = args[0], base64.StdEncoding.EncodeToString(payload)
		text, err := broker.post(cmd, "/publish", request, nil)
		if err != nil {
			return err
		}
		return broker.print(cmd, text, func() {})
	}
	return cmd
}

// errEnough ends a stream that has given all that was asked for.
var errEnough = errors.New("enough")

type subscriber struct {
	broker          *remote
	count, received int
	timeout         time.Duration
	raw, noRetained bool
	onTerminal      bool
}

func newSubCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sub FILTER",
		Short: "Print the messages that match a filter, as they come",
		Long: `Print the messages that match a filter, as they come, with no need of a password.

Each is one line: its topic and its payload, with whatever is not printable
escaped. Retained values come first.`,
		Example: `  limpet sub '#'
  limpet sub 'serial/#' --json | jq -r .payload
  limpet sub sensors/door --no-retained --count 1 --timeout 30s`,
		Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	s := &subscriber{broker: addRemoteFlags(cmd)}
	cmd.Flags().IntVarP(&s.count, "count", "n", 0, "exit after `N` messages")
	cmd.Flags().DurationVar(&s.timeout, "timeout", 0, "exit after this `time`; with 1, if --count was not reached")
	cmd.Flags().BoolVar(&s.noRetained, "no-retained", false, "leave out the values that are retained already")
	cmd.Flags().BoolVar(&s.raw, "raw", false, "print only each payload and a newline, unescaped except on a terminal")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if s.count < 0 || s.timeout < 0 {
			return usagef("--count and --timeout cannot be negative")
		} else if s.raw && s.broker.asJSON {
			return usagef("choose either --raw or --json")
		}
		s.onTerminal = term.IsTerminal(int(os.Stdout.Fd()))
		return s.run(cmd, args[0])
	}
	return cmd
}

func (s *subscriber) run(cmd *cobra.Command, filter string) error {
	client, err := s.broker.dial(cmd)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	query := url.Values{"filter": {filter}, "retained": {strconv.FormatBool(!s.noRetained)}, "max_payload": {"0"}}
	err = client.Watch(ctx, query, func(event string, data []byte) error {
		switch event {
		case "ready":
			fmt.Fprintln(cmd.ErrOrStderr(), "Subscribed to", display.Name(filter))
		case "dropped":
			var missed ops.Count
			_ = json.Unmarshal(data, &missed) // The broker wrote it.
			fmt.Fprintf(cmd.ErrOrStderr(), "Too slow: %s missed so far.\n", display.Count(missed.Count, "message"))
		case "message":
			return s.print(cmd.OutOrStdout(), data)
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnough):
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && s.count > 0:
		return fmt.Errorf("%d of %s came within %v", s.received, display.Count(s.count, "message"), s.timeout)
	case ctx.Err() != nil:
		return nil
	default:
		return explainRefusal(err)
	}
}

func (s *subscriber) print(out io.Writer, data []byte) error {
	var m admin.Message
	err := json.Unmarshal(data, &m)
	switch {
	case err != nil:
	case s.broker.asJSON:
		err = display.JSON(out, data)
	case s.raw:
		payload, _ := m.Bytes() // The broker encoded it.
		if s.onTerminal {
			payload = []byte(display.Text(string(payload)))
		}
		_, err = out.Write(append(payload, '\n'))
	default:
		err = display.Message(out, &m)
	}
	if s.received++; err == nil && s.received == s.count {
		return errEnough
	}
	return err
}
