package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/display"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// upstreamFlags is how a command reaches the fleet's broker.
type upstreamFlags struct {
	fleet.Upstream
	passwordFile, caFile, certFile, keyFile string
	timeout                                 time.Duration
}

func addUpstreamFlags(cmd *cobra.Command, timeout time.Duration) *upstreamFlags {
	u, flags := new(upstreamFlags), cmd.Flags()
	flags.StringVar(&u.URL, "url", "", "`URL` of the broker that the gateways bridge into: mqtt, mqtts, ws or wss")
	flags.StringVar(&u.Topic, "topic", fleet.DefaultTopic, "the gateways' fleet.topic")
	flags.StringVar(&u.ClientID, "client-id", "", "client `ID` there, if it must be a certain one")
	flags.StringVar(&u.Username, "username", "", "user `NAME` there")
	flags.StringVar(&u.passwordFile, "password-file", "", "`FILE` with that user's password")
	flags.StringVar(&u.caFile, "ca-file", "", "`FILE` with the authorities to trust, in place of the system's")
	flags.StringVar(&u.certFile, "cert-file", "", "`FILE` with a client certificate")
	flags.StringVar(&u.keyFile, "cert-key-file", "", "`FILE` with that certificate's key")
	flags.DurationVar(&u.timeout, "timeout", timeout, "longest to wait")
	cmd.MarkFlagsRequiredTogether("cert-file", "cert-key-file")
	_ = cmd.MarkFlagRequired("url") // It fails only for a flag that does not exist.
	return u
}

// with runs use on a connection, within the timeout.
func (u *upstreamFlags) with(cmd *cobra.Command, use func(context.Context, *fleet.Operator) error) error {
	if err := u.readFiles(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), u.timeout)
	defer cancel()
	operator, err := fleet.Dial(ctx, u.Upstream)
	if err != nil {
		return errors.New(display.Text(err.Error()))
	}
	defer operator.Close()
	return use(ctx, operator)
}

func (u *upstreamFlags) readFiles() error {
	texts := map[string][]byte{}
	for _, path := range []string{u.passwordFile, u.caFile, u.certFile, u.keyFile} {
		var err error
		if path != "" {
			texts[path], err = textfile.Read(path)
		}
		if err != nil {
			return err
		}
	}
	u.Password, u.TLS = strings.TrimRight(string(texts[u.passwordFile]), "\n"), new(tls.Config)
	if u.caFile != "" {
		if u.TLS.RootCAs = x509.NewCertPool(); !u.TLS.RootCAs.AppendCertsFromPEM(texts[u.caFile]) {
			return fmt.Errorf("%s has no certificate in PEM form", u.caFile)
		}
	}
	if u.certFile != "" {
		pair, err := tls.X509KeyPair(texts[u.certFile], texts[u.keyFile])
		if err != nil {
			return fmt.Errorf("%s and %s are not a pair: %w", u.certFile, u.keyFile, err)
		}
		// As by a bridge, it is offered whichever authorities the upstream lists.
		u.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return nil
}

// addSignerFlags gives cmd --key and --serial, and returns what reads them.
func addSignerFlags(cmd *cobra.Command) func() (fleet.Signer, error) {
	path := cmd.Flags().String("key", "", "signing key `FILE`, from 'limpet fleet keygen'")
	serial := cmd.Flags().Int64("serial", 0, "serial `NUMBER`, which must be above the last one (default the time, in Unix milliseconds)")
	_ = cmd.MarkFlagRequired("key")
	return func() (fleet.Signer, error) {
		text, err := textfile.Read(*path)
		if err != nil {
			return fleet.Signer{}, err
		}
		key, err := fleet.ParsePrivateKey(text)
		if err != nil {
			return fleet.Signer{}, fmt.Errorf("%s %w", *path, err)
		}
		return fleet.Signer{Key: key, Serial: cmp.Or(*serial, time.Now().UnixMilli())}, nil
	}
}

func newFleetListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [NODE]...",
		Short: "Show every gateway, or those named, the troubled ones first",
		Example: `  limpet fleet list --url mqtts://broker.example.com
  limpet fleet list --url mqtts://broker.example.com --json | jq '.[] | select(.online | not)'`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	upstream, asJSON := addUpstreamFlags(cmd, time.Minute), cmd.Flags().Bool("json", false, "print JSON, with each gateway's whole health")
	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		return upstream.with(cmd, func(ctx context.Context, operator *fleet.Operator) error {
			gateways, err := operator.List(ctx, nodes)
			switch {
			case err != nil:
				return err
			case *asJSON:
				text, _ := json.Marshal(gateways) // It came from JSON.
				return display.JSON(cmd.OutOrStdout(), text)
			case len(gateways) == 0:
				fmt.Fprintf(cmd.OutOrStdout(), "No gateway has reported on %s/health that this user may read.\n", upstream.Topic)
			default:
				display.Fleet(cmd.OutOrStdout(), gateways)
			}
			return nil
		})
	}
	return cmd
}

func newPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push CONFIG",
		Short: "Sign a config and send it to gateways",
		Long: `Sign a config and send it to gateways.

CONFIG is a file, or a directory with limpet.toml. The files that it includes or
names go with it, but for private keys, passwords and tokens: those, and any that
are not here, are the gateway's own files of the same names.

A gateway keeps the config only if it reaches its upstream under it. One that is
away gets it when it returns. The exit code is 0 only if every gateway confirmed.`,
		Example: `  limpet fleet push site --to gw-17,gw-18 --url mqtts://broker.example.com --key fleet
  limpet fleet push site --all --url mqtts://broker.example.com --key fleet`,
		Args: cobra.ExactArgs(1),
	}
	upstream, readSigner := addUpstreamFlags(cmd, 6*time.Minute), addSignerFlags(cmd)
	nodes := cmd.Flags().StringSlice("to", nil, "`NODE` ids, with commas or by repeating the flag")
	all := cmd.Flags().Bool("all", false, "every gateway that 'limpet fleet list' shows")
	asJSON := cmd.Flags().Bool("json", false, "print only the results at the end, as JSON by node id")
	cmd.MarkFlagsOneRequired("to", "all")
	cmd.MarkFlagsMutuallyExclusive("to", "all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*all && len(*nodes) == 0 {
			return usagef("--to names no gateway")
		}
		signer, err := readSigner()
		if err != nil {
			return err
		}
		return upstream.with(cmd, func(ctx context.Context, operator *fleet.Operator) error {
			gateways, err := operator.List(ctx, *nodes)
			if err != nil {
				return err
			}
			bundles, err := bundleFor(cmd, args[0], gateways)
			if err != nil {
				return err
			}
			results, err := operator.Push(ctx, signer, bundles, func(node string, result fleet.Result) {
				if !*asJSON {
					display.PushProgress(cmd.OutOrStdout(), node, &result)
				}
			})
			return concludePush(cmd, results, err, *asJSON)
		})
	}
	return cmd
}

func bundleFor(cmd *cobra.Command, path string, gateways []fleet.Gateway) (map[string]fleet.Bundle, error) {
	if len(gateways) == 0 {
		return nil, errors.New("no gateway has reported; check --topic, or name them with --to")
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "limpet.toml")
	}
	bundles := map[string]fleet.Bundle{}
	for i, g := range gateways {
		bundle, needed, err := configs.Bundle(path, g.NodeID)
		if err != nil {
			return nil, reportProblems(cmd, err)
		}
		if bundles[g.NodeID] = bundle; i > 0 {
			continue
		}
		note := fmt.Sprintf("Pushing to %s. %s gets %s", display.Count(len(gateways), "gateway"), g.NodeID, strings.Join(slices.Sorted(maps.Keys(bundle.Files)), ", "))
		if len(needed) > 0 {
			note += ", and must have " + strings.Join(needed, ", ")
		}
		fmt.Fprintln(cmd.ErrOrStderr(), display.Text(note+"."))
	}
	return bundles, nil
}

func concludePush(cmd *cobra.Command, results map[string]fleet.Result, err error, asJSON bool) error {
	if len(results) == 0 {
		return err
	}
	var printErr error
	if asJSON {
		text, _ := json.Marshal(results) // They came from JSON.
		printErr = display.JSON(cmd.OutOrStdout(), text)
	} else {
		display.PushSummary(cmd.OutOrStdout(), results)
	}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Values(results)), func(r fleet.Result) bool { return !r.Kept() }) {
		return errReported
	}
	return printErr
}

func newFleetDiagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "diagnose NODE FILE",
		Short:   "Fetch the archive of 'limpet diagnose' from a gateway",
		Example: "  limpet fleet diagnose gw-17 gw-17.tar.gz --url mqtts://broker.example.com --key fleet",
		Args:    cobra.ExactArgs(2),
	}
	upstream, readSigner := addUpstreamFlags(cmd, 3*time.Minute), addSignerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		signer, err := readSigner()
		if err != nil {
			return err
		}
		return upstream.with(cmd, func(ctx context.Context, operator *fleet.Operator) error {
			archive, err := operator.Diagnose(ctx, signer, args[0])
			if err != nil {
				return err
			}
			return saveArchive(cmd, args[1], archive)
		})
	}
	return cmd
}
