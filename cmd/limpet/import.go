package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/cmd/limpet/internal/mosquittodb"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/configs/mosquitto"
	"github.com/limpet-mqtt/limpet/edge/printable"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import MOSQUITTO_CONF | MOSQUITTO_DB",
		Short: "Take over Mosquitto's config, or its data",
		Long: `Take over Mosquitto's config, or its data.

Given mosquitto.conf, it prints a Limpet config with the same effect, or exits 1
and names the lines that stand in the way. The output holds the bridges'
passwords, so keep it private.

Given mosquitto.db, it loads the retained values, sessions and queued messages
into the store of --config, all or nothing. Stop both brokers first.`,
		Example: "  limpet import /etc/mosquitto/mosquitto.conf > limpet.toml\n" +
			"  limpet import /var/lib/mosquitto/mosquitto.db --config limpet.toml",
		Args: cobra.ExactArgs(1),
	}
	where := addLocationFlags(cmd)
	bridges := cmd.Flags().StringArray("bridge", nil, "`NAME=ID`: the bridge NAME had the local_clientid ID; importing the config prints these")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if path := args[0]; where.File != "" || where.DataDir != "" || looksLikeDatabase(path) {
			localIDs, err := parseLocalIDs(*bridges)
			if err != nil {
				return err
			}
			return importDatabase(cmd, path, where.Source, localIDs)
		}
		return importConfig(cmd, args[0])
	}
	return cmd
}

func parseLocalIDs(pairs []string) (mosquittodb.LocalIDs, error) {
	ids := mosquittodb.LocalIDs{}
	for _, pair := range pairs {
		name, id, _ := strings.Cut(pair, "=")
		if id == "" {
			return nil, usagef("--bridge takes a bridge's name and its local_clientid, like cloud=mine")
		}
		ids[name] = id
	}
	return ids, nil
}

// looksLikeDatabase leaves it to the import to say why a file cannot be read.
func looksLikeDatabase(path string) bool {
	if filepath.Ext(path) == ".db" {
		return true
	}
	file, _, err := openRegular(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start, _ := io.ReadAll(io.LimitReader(file, 32))
	return mosquittodb.Recognize(start)
}

func openRegular(path string) (file *os.File, size int64, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a plain file; name the mosquitto.db in Mosquitto's persistence_location", path)
	}
	if file, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	size, err = file.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	return file, size, err
}

func importConfig(cmd *cobra.Command, path string) error {
	result, err := mosquitto.Import(path)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), result.TOML); err != nil {
		return err
	}
	if !term.IsTerminal(int(os.Stdout.Fd())) { // or the user has just seen them
		for _, note := range slices.Concat(result.Differences, result.Notes, result.Obstacles) {
			fmt.Fprintln(cmd.ErrOrStderr(), note)
		}
	}
	if len(result.Obstacles) > 0 {
		return errors.New("the config does not yet do what Mosquitto did; change the lines named last, and import again")
	}
	if result.Database != "" {
		command := "limpet import " + result.Database + " --config FILE"
		for _, name := range slices.Sorted(maps.Keys(result.LocalIDs)) {
			command += " --bridge '" + name + "=" + strings.ReplaceAll(result.LocalIDs[name], "'", `'\''`) + "'"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "To bring Mosquitto's data along, stop both brokers and run:\n  %s\n", printable.String(command))
	}
	return nil
}

func importDatabase(cmd *cobra.Command, path string, source configs.Source, localIDs mosquittodb.LocalIDs) error {
	file, size, err := openRegular(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	database, err := mosquittodb.Open(path, io.NewSectionReader(file, 0, size))
	if err != nil {
		return err
	}
	config, err := configs.Load(source)
	if err != nil {
		return err
	}
	if config.Path == "" && source.DataDir == "" {
		return usagef("say whose store it goes into, with --config")
	}
	dir := config.Storage.Dir
	if err := actAsOwnerOf(dir); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	report, err := mosquittodb.Import(ctx, database, config, localIDs)
	switch {
	case errors.Is(err, mosquittodb.ErrImported):
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The store in %s has taken %s already. Nothing was changed.\n", dir, path)
	case err != nil:
		err = fmt.Errorf("nothing was imported: %w", err)
	default:
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Imported %s into %s.\n%s", path, dir, report)
	}
	return err
}

// actAsOwnerOf has root, who alone can read Mosquitto's files, write the store as
// the user who will run Limpet.
func actAsOwnerOf(dir string) error {
	var owner syscall.Stat_t
	if exists := syscall.Stat(dir, &owner) == nil; !exists || os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(int(owner.Gid)), syscall.Setuid(int(owner.Uid)))
}
