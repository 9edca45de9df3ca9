package auth

import (
	"errors"
	"fmt"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/topic"
)

// ACL is a parsed ACL file. What it does not grant is refused.
type ACL struct {
	// byUser holds the topic lines. Those for anonymous clients are under "".
	byUser   map[string]*rules
	patterns rules
	text     string
}

// Text returns what the ACL was parsed from.
func (a *ACL) Text() string { return a.text }

// rules is a list of filters for each verdict. A readwrite line is in two.
type rules struct {
	deny, read, write []string
}

// ParseACL reads user, topic and pattern lines. The name of the file is for
// errors, which are [*LineError] values joined by [errors.Join].
func ParseACL(file string, text []byte) (*ACL, error) {
	acl := &ACL{byUser: map[string]*rules{}, text: string(text)}
	current := acl.section("")
	err := parseLines(file, text, func(_ int, line string) error {
		switch keyword, rest := cutWord(line); strings.ToLower(keyword) {
		case "user":
			if rest == "" {
				return errors.New("the user name is missing; write `user NAME`")
			}
			current = acl.section(rest)
			return nil
		case "topic":
			return current.add(rest)
		case "pattern":
			return acl.patterns.add(rest)
		}
		return errors.New("a line must start with user, topic or pattern, or with # for a comment")
	})
	if err != nil {
		return nil, err
	}
	return acl, nil
}

// section returns a user's rules, which may be spread over several blocks.
func (a *ACL) section(user string) *rules {
	if a.byUser[user] == nil {
		a.byUser[user] = &rules{}
	}
	return a.byUser[user]
}

// add takes what follows the keyword topic or pattern: [ACCESS] FILTER.
func (r *rules) add(text string) error {
	access, filter := cutWord(text)
	if filter == "" {
		access, filter = "readwrite", access
	}
	switch strings.ToLower(access) {
	case "deny":
		r.deny = append(r.deny, filter)
	case "read":
		r.read = append(r.read, filter)
	case "write":
		r.write = append(r.write, filter)
	case "readwrite":
		r.read, r.write = append(r.read, filter), append(r.write, filter)
	default:
		return errors.New("the access must be read, write, readwrite or deny, and cannot be left out before a filter with a space")
	}
	if err := topic.CheckFilter(filter); err != nil {
		if strings.Contains(filter, " #") {
			return fmt.Errorf("%w; a comment needs a line of its own", err)
		}
		return err
	}
	return nil
}

func cutWord(text string) (word, rest string) {
	if i := strings.IndexAny(text, blanks); i >= 0 {
		return text[:i], trim(text[i:])
	}
	return text, ""
}
