package document

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// explain turns the parser's complaint about a line into a cause and a fix.
// The complaint may hold a character of the line, so it is not passed on.
func explain(line, complaint string) string {
	key, value, isAssignment := splitAssignment(line)
	problem := explainCharacters(line, complaint)
	switch {
	case problem != "":
	case isAssignment:
		problem = explainValue(value)
	default:
		problem = explainLine(line, complaint)
	}
	// A key in base64 that has slipped onto a line of its own looks like "name=".
	if isAssignment && (strings.Trim(value, "=") != "" || strings.Contains(line, " =")) {
		return strings.Join(key, ".") + ": " + problem
	}
	return problem
}

func explainCharacters(line, complaint string) string {
	code, _, _ := strings.Cut(line, " #")
	switch {
	case strings.ContainsAny(code, "“”„‘’«»"):
		return `curly quotes, as a word processor makes them; use straight ones (")`
	case strings.ContainsFunc(code, isInvisible), strings.Contains(complaint, "control characters"):
		return "an invisible character, such as a no-break space from a web page; type the line again"
	case strings.Contains(complaint, "escape"):
		return `a backslash inside "double quotes" starts an escape; double it, or use 'single quotes'`
	}
	return ""
}

func explainValue(value string) string {
	switch {
	case value == "":
		return "no value after the = sign; give one or remove the line"
	case value[0] == '[':
		return `a malformed list; write it like ["a", "b"], with quotes, commas and a closing ]`
	case value[0] == '{':
		return `a malformed table; write it like { a = 1, b = "text" }`
	case value[0] != '"' && value[0] != '\'':
		return `not a plain number, true or false; put text, times and sizes in quotes, like "5s"`
	case strings.Count(value, value[:1]) == 1:
		return "the closing quote is missing; add it, or check whether the file was cut short"
	default:
		return "something follows the closing quote; keep to one value a line, and start comments with #"
	}
}

func explainLine(line, complaint string) string {
	switch {
	case strings.Contains(complaint, "table name"), strings.HasPrefix(line, "["):
		return "a malformed header; write [name] or [[name]] on a line of its own, and check that any list above is closed"
	case strings.HasPrefix(line, ";"), strings.HasPrefix(line, "//"):
		return "not a TOML comment; start comments with #"
	case strings.HasPrefix(line, "```"):
		return "a Markdown fence that was copied with the example; remove the line"
	case strings.Contains(complaint, "multiline"):
		return "a text in triple quotes is never closed; close it"
	case strings.Contains(complaint, "array"), strings.Contains(complaint, "inline table"):
		return "a list or table is malformed here or above; check its commas and its closing bracket"
	default:
		return "not of the form key = value; add the = sign (for a mosquitto.conf, use 'limpet import')"
	}
}

// splitAssignment takes apart a line that looks like "dotted.key = value # comment".
func splitAssignment(line string) (key []string, value string, ok bool) {
	name, value, ok := strings.Cut(line, "=")
	name = strings.TrimSpace(name)
	if !ok || !isBareKey(name) {
		return nil, "", false
	}
	if value = strings.TrimSpace(value); !strings.ContainsAny(value[:min(1, len(value))], `"'`) {
		value, _, _ = strings.Cut(value, "#")
	}
	return strings.Split(name, "."), strings.TrimSpace(value), true
}

// mayContinue says whether a line seems to be part of a value that spans several.
func mayContinue(line, value string) bool {
	if value != "" {
		return strings.ContainsAny(value[:1], "[{") || strings.HasPrefix(value, `"""`) || strings.HasPrefix(value, "'''")
	}
	first, _ := utf8.DecodeRuneInString(line)
	return !unicode.IsLetter(first) && !strings.ContainsRune("[;/`", first) || strings.HasSuffix(line, ",")
}

// startsStatement tells an assignment or a header from the inside of a list.
func startsStatement(line string) bool {
	if name, _, closed := strings.Cut(line, "]"); strings.HasPrefix(line, "[") {
		return !closed || isBareKey(strings.Trim(name, "[ \t"))
	}
	_, _, ok := splitAssignment(line)
	return ok
}

func isBareKey(name string) bool {
	const longestKey = 128
	return name != "" && len(name) <= longestKey && !strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.", r)
	})
}

func isBool(value string) bool {
	return strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
}

func isInvisible(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }
