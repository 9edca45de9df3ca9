package configs

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// environmentName is the file beside a config that the systemd unit names as its
// EnvironmentFile. Reading it here too makes every command see what the service sees.
const environmentName = "environment"

// lookupEnv gives the value of ${name}.
func (l *loader) lookupEnv(name string) (string, bool) {
	if l.environment == nil {
		// There may be none, or one that only systemd can read and has passed on.
		data, _ := l.config.Inputs.read(l.files, filepath.Join(filepath.Dir(l.config.Path), environmentName))
		text, _ := textfile.Decode(data)
		l.environment = parseEnvironment(string(text))
	}
	value, set := l.environment[name]
	if !set {
		value, set = os.LookupEnv(name)
	}
	return value, set
}

// parseEnvironment reads NAME=value lines by the rules of systemd.exec(5).
func parseEnvironment(text string) map[string]string {
	variables := map[string]string{}
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		before, _, assigns := strings.Cut(line, "=")
		name := strings.TrimSpace(before)
		if assigns && !strings.HasPrefix(name, "#") && !strings.HasPrefix(name, ";") {
			variables[name], rest = cutValue(text[len(before)+1:])
		}
		text = rest
	}
	return variables
}

// cutValue reads any quoted parts, and then plain text to the end of the line.
func cutValue(text string) (value, rest string) {
	var out []byte
	for {
		text = strings.TrimLeft(text, " \t")
		if text == "" || text[0] != '"' && text[0] != '\'' {
			break
		}
		out, text = appendQuoted(out, text[0], text[1:])
	}
	kept := len(out) // spaces at the end are not
	for ; text != "" && text[0] != '\n'; text = text[1:] {
		escaped := text[0] == '\\' && len(text) > 1
		if escaped {
			text = text[1:]
		}
		if text[0] != '\n' {
			out = append(out, text[0])
		}
		if escaped || text[0] != ' ' && text[0] != '\t' {
			kept = len(out)
		}
	}
	return string(out[:kept]), text
}

func appendQuoted(out []byte, quote byte, text string) (_ []byte, rest string) {
	for ; text != ""; text = text[1:] {
		switch {
		case text[0] == quote:
			return out, text[1:]
		case quote == '"' && text[0] == '\\' && len(text) > 1 && strings.IndexByte("\"\\`$\n", text[1]) >= 0:
			if text = text[1:]; text[0] != '\n' {
				out = append(out, text[0])
			}
		default:
			out = append(out, text[0])
		}
	}
	return out, ""
}
