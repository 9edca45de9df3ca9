package configs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
)

const (
	// shortestSecret spares values like "1" or "true", which are everywhere.
	shortestSecret = 6
	// tellingBytes is how much of a secret that was cut short gives it away.
	tellingBytes = 16
)

// Secrets are values that must not leave the gateway, in each spelling that a
// message may give them. A value never changes.
type Secrets struct{ spellings []string }

// Secrets has any variable's value too, since their use is not known.
func (c *Config) Secrets() Secrets {
	values := append(slices.Clone(c.variables), c.Admin.Token)
	for i := range c.Bridges {
		b := &c.Bridges[i]
		if values = append(values, b.Password); b.UsernameIsSecret() {
			values = append(values, b.Username)
		}
	}
	return secretsOf(values)
}

func secretsOf(values []string) (s Secrets) {
	for _, value := range values {
		if value = strings.TrimSpace(value); len(value) < shortestSecret {
			continue
		}
		for _, text := range []string{value, strings.ToLower(value)} {
			inJSON, _ := json.Marshal(text) // Any string will do.
			s.spellings = append(s.spellings, text)
			for _, quoted := range []string{string(inJSON), strconv.Quote(text), bind.Quote(text)} {
				s.spellings = append(s.spellings, quoted[1:len(quoted)-1])
			}
		}
	}
	return Secrets{}.With(s)
}

// With returns the secrets of both.
func (s Secrets) With(more Secrets) Secrets {
	return Secrets{slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.spellings, more.spellings))))}
}

// Hide takes the secrets out of a text, whether whole or cut short.
func (s Secrets) Hide(text string) string {
	secret := make([]bool, len(text))
	for _, spelling := range s.spellings {
		for at := 0; ; at++ {
			skip := strings.Index(text[at:], spelling[:min(len(spelling), tellingBytes)])
			if skip < 0 {
				break
			}
			at += skip
			for n := 0; n < len(spelling) && at+n < len(text) && text[at+n] == spelling[n]; n++ {
				secret[at+n] = true
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !secret[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !secret[i-1] {
			out.WriteString(bind.Hidden)
		}
	}
	return out.String()
}

// conceal keeps the values of variables out of a problem with a key. A check may
// repeat its own value in any form, or a piece of it, so none of its words stay.
func (l *loader) conceal(key, message string) string {
	names := l.decoder.Variables[key]
	if len(names) == 0 || l.source.ShowVariables {
		return message
	}
	return fmt.Sprintf("cannot be used with the value of ${%s}, which is not shown here; "+
		"'limpet check' says why, given this file and that value", strings.Join(names, "}, ${"))
}

// hideVariables is for the values that a problem or a warning has from other keys.
func (l *loader) hideVariables(p Problem) Problem {
	if !l.source.ShowVariables {
		secrets := secretsOf(l.config.variables)
		p.File, p.Message = secrets.Hide(p.File), secrets.Hide(p.Message)
	}
	return p
}
