package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/edge/mqtt"
)

// Passwords is a parsed password file.
type Passwords struct {
	byUser   map[string]int // index into accounts
	accounts []account
	seed     maphash.Seed
}

type account struct {
	hash
	line int
}

// ParsePasswords reads lines of USER:HASH. The name of the file is for errors,
// which are [*LineError] values joined by [errors.Join].
func ParsePasswords(file string, text []byte) (*Passwords, error) {
	p := &Passwords{byUser: map[string]int{}, seed: maphash.MakeSeed()}
	if err := parseLines(file, text, p.parseLine); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Passwords) parseLine(number int, line string) error {
	user, text, ok := strings.Cut(line, ":")
	if !ok {
		return nil // Mosquitto skips such a line too.
	}
	if user = trim(user); user == "" {
		return errors.New("the user name is missing; write USER:HASH")
	}
	if i, taken := p.byUser[user]; taken {
		return fmt.Errorf("this user is already on line %d; remove one of the two", p.accounts[i].line)
	}
	h, err := parseHash(trim(text))
	p.byUser[strings.Clone(user)] = len(p.accounts)
	p.accounts = append(p.accounts, account{h, number})
	if err != nil {
		return fmt.Errorf("%w; set the password again with `limpet passwd FILE USER`", err)
	}
	return nil
}

// verify checks a password. An unknown user is checked against a real account,
// always the same one, so that the time taken does not tell who exists even
// where hashes differ in cost.
func (p *Passwords) verify(user string, password []byte) bool {
	if len(p.accounts) == 0 {
		return false
	}
	account, known := p.account(user)
	return subtle.ConstantTimeCompare(account.derive(password), account.sum) == 1 && known
}

func (p *Passwords) account(user string) (a *account, known bool) {
	standIn := int(maphash.String(p.seed, user) % uint64(len(p.accounts)))
	i, known := p.byUser[user]
	if !known {
		i = standIn
	}
	return &p.accounts[i], known
}

// stamp identifies a user's hash, also across restarts, and is no help in
// guessing the password to one who lacks the salt.
func (p *Passwords) stamp(user string) (stamp uint64, known bool) {
	i, known := p.byUser[user]
	if !known {
		return 0, false
	}
	digest := sha256.Sum256(slices.Concat(p.accounts[i].salt, p.accounts[i].sum))
	return binary.BigEndian.Uint64(digest[:]), true
}

// SetPassword returns the text of a password file with user's hash replaced or
// added. Other lines stay as they are, even broken ones, so that a file can be
// mended a user at a time.
func SetPassword(text []byte, user, hash string) ([]byte, error) {
	if err := CheckUser(user); err != nil {
		return nil, err
	}
	if _, err := parseHash(hash); err != nil {
		return nil, err
	}
	old, newline := string(text), "\n"
	if strings.Contains(old, "\r\n") {
		newline = "\r\n"
	}
	if old != "" && !strings.HasSuffix(old, "\n") {
		old += newline
	}
	var updated []byte
	entry := user + ":" + hash + newline
	for line := range strings.Lines(old) {
		if name, _, ok := strings.Cut(line, ":"); ok && trim(name) == user {
			line, entry = entry, "" // Any repeats go.
		}
		updated = append(updated, line...)
	}
	return append(updated, entry...), nil
}

// CheckUser says why a password file cannot hold the name user, if it cannot.
func CheckUser(user string) error {
	switch {
	case user == "":
		return errors.New("a user name cannot be empty")
	case len(user) > mqtt.MaxStringBytes:
		return errors.New("a user name cannot be longer than 65535 bytes")
	case !utf8.ValidString(user) || strings.ContainsFunc(user, unicode.IsControl):
		return errors.New("a user name must be UTF-8 without control characters")
	case strings.Contains(user, ":"):
		return errors.New("a user name cannot contain a colon, which ends it in a password file")
	case user[0] == '#':
		return errors.New("a user name cannot start with #, which starts a comment in a password file")
	case user != trim(user):
		return errors.New("a user name cannot start or end with a space")
	}
	return nil
}
