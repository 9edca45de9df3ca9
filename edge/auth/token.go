package auth

import (
	"errors"
	"strings"
)

// tokenLengthMin keeps a token from being guessed.
const tokenLengthMin = 16

// CheckToken says why an admin token of the operator's own choosing will not do.
func CheckToken(token string) error {
	if len(token) < tokenLengthMin || len(token) > 512 || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token is one line of 16 to 512 ASCII characters without spaces; make one with 'openssl rand -hex 16'")
	}
	return nil
}
