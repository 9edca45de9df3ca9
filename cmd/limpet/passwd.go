package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/limpet-mqtt/limpet/edge/auth"
	"github.com/limpet-mqtt/limpet/edge/textfile"
	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// maxPasswordBytes is the most that a CONNECT packet can carry.
const maxPasswordBytes = 65535

func newPasswdCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "passwd FILE USER",
		Short: "Add a user to a password file, or change a password",
		Long: `Add a user to a password file, or change a password.

The password is asked for twice, or read as one line from a pipe. The file is in
Mosquitto's format and is made if it is missing. A running broker applies it at
once. To remove a user, delete the line.`,
		Example: `  limpet passwd /etc/limpet/passwords alice
  printf '%s\n' "$PASSWORD" | limpet passwd /etc/limpet/passwords alice`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, user := args[0], args[1]
			if err := auth.CheckUser(user); err != nil {
				return usageError{err}
			}
			password, err := askPassword(cmd.InOrStdin(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			text, err := savePassword(path, user, auth.HashPassword(password))
			if err != nil {
				return err
			}
			if _, err := auth.ParsePasswords(path, text); err != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: saved, but a broker refuses the file until these lines are mended:\n%v\n", err)
			}
			return nil
		},
	}
}

// savePassword returns the file's new text. It locks the directory, so that
// commands run side by side do not lose each other's users; the file cannot
// carry the lock, as it is replaced.
func savePassword(path, user, hash string) (text []byte, err error) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		defer func() { _ = dir.Close() }()
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // not every file system has locks
	}
	_, err = os.Stat(path)
	isNew := os.IsNotExist(err)
	if !isNew {
		if text, err = textfile.Read(path); err != nil {
			return nil, err
		}
	}
	if text, err = auth.SetPassword(text, user, hash); err != nil {
		return nil, err
	}
	if err := atomicfile.Replace(path, text); err != nil || !isNew {
		return text, err
	}
	// A setgid directory, like the package's /etc/limpet, is meant for its group.
	if dir, err := os.Stat(filepath.Dir(path)); err == nil && dir.Mode()&os.ModeSetgid != 0 {
		return text, os.Chmod(path, 0o640)
	}
	return text, nil
}

func askPassword(input io.Reader, prompts io.Writer) (password []byte, err error) {
	if f, ok := input.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		password, err = promptTwice(int(f.Fd()), prompts)
	} else {
		password, err = bufio.NewReader(io.LimitReader(input, maxPasswordBytes+3)).ReadBytes('\n')
		password = bytes.TrimSuffix(bytes.TrimSuffix(password, []byte("\n")), []byte("\r"))
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(password) == 0:
		return nil, errors.New("the password is empty; type one, or pipe it in as one line")
	case len(password) > maxPasswordBytes:
		return nil, fmt.Errorf("the password is longer than the %d bytes that MQTT can carry; use a shorter one", maxPasswordBytes)
	}
	return password, nil
}

func promptTwice(terminal int, prompts io.Writer) ([]byte, error) {
	defer restoreOnInterrupt(terminal)()
	var answers [2][]byte
	for i, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(prompts, prompt)
		answer, err := term.ReadPassword(terminal)
		fmt.Fprintln(prompts)
		if err != nil {
			return nil, err
		}
		answers[i] = answer
	}
	if !bytes.Equal(answers[0], answers[1]) {
		return nil, errors.New("the two passwords differ, so nothing was changed; try again")
	}
	return answers[0], nil
}

// restoreOnInterrupt keeps Ctrl-C from leaving the terminal without its echo.
func restoreOnInterrupt(terminal int) (stop func()) {
	state, err := term.GetState(terminal)
	if err != nil {
		return func() {}
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		if _, interrupted := <-interrupts; interrupted {
			_ = term.Restore(terminal, state) // exiting either way
			os.Exit(exitFailed)
		}
	}()
	return func() {
		signal.Stop(interrupts)
		close(interrupts)
	}
}
