package auth

import (
	"errors"
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -rapid.seed still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func mustPasswords(t *testing.T, text string) *Passwords {
	t.Helper()
	passwords, err := ParsePasswords("passwd", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return passwords
}

func mustACL(t interface{ Fatal(...any) }, text string) *ACL {
	acl, err := ParseACL("acl", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return acl
}

// entry returns a line of a password file.
func entry(user, password string) string { return user + ":" + HashPassword([]byte(password)) + "\n" }

// problems takes a parser's error apart.
func problems(t *testing.T, err error) (lines []*LineError) {
	t.Helper()
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) {
		t.Fatalf("got %v, want joined errors", err)
	}
	for _, err := range joined.Unwrap() {
		line, ok := errors.AsType[*LineError](err)
		if !ok {
			t.Fatalf("%v has no line", err)
		}
		lines = append(lines, line)
	}
	return lines
}
