package auth

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// newIterations is what Mosquitto 2.1 writes. A small board pays it for every
	// client that reconnects after a power cut.
	newIterations = 1000
	// newSaltBytes is the only length that Mosquitto 2.0 reads.
	newSaltBytes = 12
	// maxIterations keeps a slip of the finger from stalling every login.
	maxIterations = 1_000_000
)

// A hash is a stored password.
type hash struct {
	// iterations is 0 for $6$, which is one SHA-512 of the password and the salt.
	// Otherwise it is $7$: PBKDF2 with HMAC-SHA-512.
	iterations int
	salt, sum  []byte
}

// HashPassword returns a freshly salted $7$ hash, for [SetPassword].
func HashPassword(password []byte) string {
	h := hash{iterations: newIterations, salt: make([]byte, newSaltBytes)}
	_, _ = rand.Read(h.salt) // It never fails.
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("$7$%d$%s$%s", h.iterations, encode(h.salt), encode(h.derive(password)))
}

// derive returns nil, which equals no sum, if the runtime forbids the parameters
// (GODEBUG=fips140=only).
func (h *hash) derive(password []byte) []byte {
	if h.iterations == 0 {
		sum := sha512.Sum512(slices.Concat(password, h.salt))
		return sum[:]
	}
	sum, _ := pbkdf2.Key(sha512.New, string(password), h.salt, h.iterations, sha512.Size)
	return sum
}

func parseHash(text string) (h hash, err error) {
	fields := strings.SplitN(text, "$", 6)
	if len(fields) < 3 || fields[0] != "" {
		return h, unsupported(text, "")
	}
	scheme, fields := fields[1], fields[2:]
	switch scheme {
	case "6":
	case "7":
		h.iterations, err = strconv.Atoi(fields[0])
		if err != nil || h.iterations < 1 || h.iterations > maxIterations {
			return h, fmt.Errorf("a $7$ hash must start with an iteration count from 1 to %d", maxIterations)
		}
		fields = fields[1:]
	default:
		return h, unsupported(text, scheme)
	}
	if len(fields) == 2 {
		h.salt, h.sum = decodeBase64(fields[0]), decodeBase64(fields[1])
	}
	if len(h.salt) == 0 || len(h.sum) != sha512.Size {
		return h, fmt.Errorf("the $%s$ hash is damaged, or was made by crypt(3) rather than for Mosquitto", scheme)
	}
	return h, nil
}

// decodeBase64 returns nil for bad input.
func decodeBase64(text string) []byte {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || strings.ContainsAny(text, "\r\n") { // which the decoder would skip
		return nil
	}
	return data
}

// unsupported names only schemes that it knows: anything else may be a password.
func unsupported(text, scheme string) error {
	switch scheme {
	case "argon2id", "argon2i", "argon2d":
	case "2a", "2b", "2y":
		scheme = "bcrypt"
	case "1", "apr1":
		scheme = "MD5-crypt"
	case "5":
		scheme = "SHA-256-crypt"
	case "y":
		scheme = "yescrypt"
	default:
		if text == "" {
			return errors.New("the user has no password")
		}
		return errors.New("the password is plain text or an unknown kind of hash")
	}
	return fmt.Errorf("%s hashes are not supported, only $6$ and $7$", scheme)
}
