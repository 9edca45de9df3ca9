package diagnose

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/configs"
)

// ownWords are the attributes and JSON keys whose text never comes from a config.
// To hide one would only tell that a variable has the same value.
var ownWords = []string{"digest", "kind", "level", "role", "source", "state", "version"}

// Discreet returns a message without variables, and without an upstream's own
// words, which may repeat the credentials that it was given.
func Discreet(mask configs.Mask, text string) string {
	var out strings.Builder
	for {
		at := strings.IndexByte(text, '"')
		if at < 0 {
			return mask.Hide(out.String() + text)
		}
		out.WriteString(text[:at])
		if !leadsToUpstreamsWords(text[:at]) {
			out.WriteByte('"')
			text = text[at+1:]
			continue
		}
		words, err := strconv.QuotedPrefix(text[at:])
		if err != nil {
			words = text[at:] // cut short
		}
		out.WriteString(hidden)
		text = text[at+len(words):]
	}
}

// leadsToUpstreamsWords knows what stands before them in MQTT, WebSocket and HTTP.
func leadsToUpstreamsWords(text string) bool {
	return strings.HasPrefix(text[max(len(text)-len("(0x87) "), 0):], "(0x") ||
		strings.HasSuffix(text, " and reason = ") || strings.Contains(text, "malformed HTTP ")
}

// AlarmName returns a name like bridge/NAME/budget without variables.
func AlarmName(mask configs.Mask, name string) string {
	kind, rest, _ := strings.Cut(name, "/")
	if kind != "bridge" && kind != "serial" || mask.Hide(rest) == rest {
		return name
	}
	parts := strings.Split(rest, "/")
	for i := range parts {
		parts[i] = mask.Hide(parts[i])
	}
	return kind + "/" + mask.Hide(strings.Join(parts, "/"))
}

// discreetJSON takes indented JSON, which has one value a line. It leaves keys,
// counts and times alone.
func (r *Report) discreetJSON(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		key, value := "", strings.Trim(line, " ,\n")
		if quoted, err := strconv.QuotedPrefix(value); err == nil && strings.HasPrefix(value[len(quoted):], ": ") {
			key, value = strings.Trim(quoted, `"`), value[len(quoted)+len(": "):]
		}
		at := strings.LastIndex(line, value)
		out.WriteString(line[:at] + r.discreetValue(key, value) + line[at+len(value):])
	}
	return out.String()
}

func (r *Report) discreetValue(key, value string) string {
	if _, err := strconv.ParseFloat(value, 64); err == nil && r.Config != nil && r.Config.Varies(key) {
		return strconv.Quote(hidden) // a limit, under its name in the config
	}
	var text string
	if !strings.HasPrefix(value, `"`) || slices.Contains(ownWords, key) || json.Unmarshal([]byte(value), &text) != nil {
		return value
	}
	if _, err := time.Parse(time.RFC3339, text); err == nil {
		return value
	}
	shown, _ := json.Marshal(Discreet(r.Mask, text)) // Any string will do.
	return string(shown)
}
