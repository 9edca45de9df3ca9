// Package topic checks and compares MQTT topic names and filters, and indexes
// values by either: [Subscriptions] finds the filters that match a name, and
// [Retained] the names that match a filter.
//
// Only the Check functions and [SplitShared] validate. The rest expect what has
// passed them: other input gives a meaningless answer, though never a panic.
// Nothing here is safe for concurrent use with a change.
package topic

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// Text is a name in either of the forms that callers hold.
type Text interface{ ~string | ~[]byte }

const maxBytes = 1<<16 - 1

var (
	errEmpty       = errors.New("a topic cannot be empty")
	errTooLong     = errors.New("a topic cannot be longer than 65535 bytes")
	errNotUTF8     = errors.New("a topic must be valid UTF-8")
	errNUL         = errors.New("a topic cannot contain U+0000")
	errWildcard    = errors.New("a topic name cannot contain the wildcards + and #")
	errPlus        = errors.New("the wildcard + must be a whole level, as in a/+/c")
	errHash        = errors.New("the wildcard # must be the whole last level, as in a/#")
	errSharedGroup = errors.New("a shared subscription needs a group name without + and #, as in $share/group/a/#")
	errSharedInner = errors.New("a shared subscription needs a filter after the group name, as in $share/group/a/#")
)

// CheckName says why a message cannot be published to name, if it cannot.
func CheckName[T Text](name T) error {
	if err := checkText(name); err != nil {
		return err
	}
	for i := range len(name) {
		if isWildcard(name[i]) {
			return errWildcard
		}
	}
	return nil
}

// CheckFilter says why filter is not a topic filter, if it is not. It gives
// $share no meaning: see [SplitShared].
func CheckFilter(filter string) error {
	if err := checkText(filter); err != nil {
		return err
	}
	for i := range len(filter) {
		first, last := i == 0 || filter[i-1] == '/', i == len(filter)-1
		switch {
		case filter[i] == '#' && (!first || !last):
			return errHash
		case filter[i] == '+' && (!first || !last && filter[i+1] != '/'):
			return errPlus
		}
	}
	return nil
}

func checkText[T Text](text T) error {
	switch {
	case len(text) == 0:
		return errEmpty
	case len(text) > maxBytes:
		return errTooLong
	}
	for i := 0; i < len(text); {
		size := 1
		if text[i] == 0 {
			return errNUL
		} else if text[i] >= utf8.RuneSelf {
			// A conversion this short stays on the stack.
			if _, size = utf8.DecodeRuneInString(string(text[i:min(i+utf8.UTFMax, len(text))])); size == 1 {
				return errNotUTF8
			}
		}
		i += size
	}
	return nil
}

// Levels counts the levels of a name or filter, empty ones included.
func Levels[T Text](s T) int {
	levels := 1
	for i := range len(s) {
		if s[i] == '/' {
			levels++
		}
	}
	return levels
}

// SplitShared takes $share/GROUP/INNER apart. Any other filter is returned as
// inner, with no group. The syntax of inner is left to [CheckFilter].
func SplitShared(filter string) (group, inner string, err error) {
	rest, shared := strings.CutPrefix(filter, "$share/")
	if !shared {
		return "", filter, nil
	}
	group, inner, _ = strings.Cut(rest, "/")
	switch {
	case group == "" || strings.ContainsAny(group, "+#"):
		return "", "", errSharedGroup // MQTT-4.8.2-1, MQTT-4.8.2-2
	case inner == "":
		return "", "", errSharedInner // MQTT-4.8.2-2
	}
	return group, inner, nil
}

func isWildcard(c byte) bool { return c == '+' || c == '#' }
