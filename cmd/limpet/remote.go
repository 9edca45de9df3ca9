package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/edge/ops"
)

// remote is how a command talks to the running broker. With --json, it prints
// the API's answers as they are.
type remote struct {
	where  *location
	asJSON bool
	client *admin.Client
}

// addRemoteFlags gives cmd, and the commands under it, --config, --data and --json.
func addRemoteFlags(cmd *cobra.Command) *remote {
	r := &remote{where: addLocationFlags(cmd)}
	cmd.PersistentFlags().BoolVar(&r.asJSON, "json", false, "print JSON")
	return r
}

func (r *remote) dial(cmd *cobra.Command) (client *admin.Client, err error) {
	if r.client == nil {
		r.client, err = admin.Dial(cmd.Context(), r.where.DataDirs()...)
	}
	return r.client, err
}

// get reads the answer into answer, and also returns its text.
func (r *remote) get(cmd *cobra.Command, path string, query url.Values, answer any) ([]byte, error) {
	return r.call(cmd, answer, func(c *admin.Client) ([]byte, error) { return c.Get(cmd.Context(), path, query) })
}

// post is get for a change.
func (r *remote) post(cmd *cobra.Command, path string, request, answer any) ([]byte, error) {
	return r.call(cmd, answer, func(c *admin.Client) ([]byte, error) { return c.Post(cmd.Context(), path, request) })
}

func (r *remote) call(cmd *cobra.Command, answer any, send func(*admin.Client) ([]byte, error)) ([]byte, error) {
	client, err := r.dial(cmd)
	if err != nil {
		return nil, err
	}
	text, err := send(client)
	if err != nil {
		return nil, explainRefusal(err)
	}
	if len(text) == 0 {
		return []byte(`{"ok":true}`), nil
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return nil, fmt.Errorf("cannot read the broker's answer; is it another version? %w", err)
	}
	return text, nil
}

// explainRefusal makes a request that can never succeed the caller's mistake.
func explainRefusal(err error) error {
	refusal, ok := errors.AsType[*admin.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Code == "invalid":
		return usagef("%s", display.Text(refusal.Message))
	default:
		return errors.New(display.Text(refusal.Message))
	}
}

// show gets an answer and prints it, as JSON or by calling describe.
func (r *remote) show(cmd *cobra.Command, path string, query url.Values, answer any, describe func()) error {
	text, err := r.get(cmd, path, query, answer)
	if err != nil {
		return err
	}
	return r.print(cmd, text, describe)
}

// change makes a change, and prints the answer as JSON or the sentence that
// describe makes of its count.
func (r *remote) change(cmd *cobra.Command, path string, request any, describe func(count int64) string) error {
	if err := checkNames(cmd.Flags().Args()...); err != nil {
		return err
	}
	var answer ops.Count
	text, err := r.post(cmd, path, request, &answer)
	if err != nil {
		return err
	}
	return r.print(cmd, text, func() { fmt.Fprintln(cmd.OutOrStdout(), describe(answer.Count)) })
}

// checkNames refuses the ids and topics that JSON would quietly turn into others.
func checkNames(names ...string) error {
	for _, name := range names {
		if !utf8.ValidString(name) {
			return usagef("%s is not UTF-8, as every id and topic is; check the terminal's encoding", display.Name(name))
		}
	}
	return nil
}

func (r *remote) print(cmd *cobra.Command, text []byte, describe func()) error {
	if r.asJSON {
		return display.JSON(cmd.OutOrStdout(), text)
	}
	describe()
	return nil
}

// printValue is print for an answer that was put together from several.
func (r *remote) printValue(cmd *cobra.Command, value any, describe func()) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return r.print(cmd, text, describe)
}

// consent is the pair of flags of a command that can remove many things at once.
type consent struct{ yes, dryRun bool }

func addConsentFlags(cmd *cobra.Command) *consent {
	c := new(consent)
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "only show what would go")
	cmd.MarkFlagsMutuallyExclusive("yes", "dry-run")
	return c
}

// confirm fails unless somebody at a terminal says yes.
func confirm(cmd *cobra.Command) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("nothing was changed; add --yes to go ahead")
	}
	fmt.Fprint(cmd.ErrOrStderr(), "Go ahead? [y/N] ")
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No answer is no.
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

// completions offers the names that a shell can be trusted with.
func completions(names []string, prefix string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, name := range names {
		// Cobra's scripts expand what they are offered.
		if strings.HasPrefix(name, prefix) && display.Name(name) == name && !strings.ContainsAny(name, "`$\\\"'(){}<>|&;!*?[]") {
			offers = append(offers, name)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

// choiceFlag adds a flag that takes one of a few words.
func choiceFlag(cmd *cobra.Command, value *string, name, fallback, usage string, choices ...string) {
	cmd.Flags().StringVar(value, name, fallback, usage+": "+strings.Join(choices, ", "))
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
