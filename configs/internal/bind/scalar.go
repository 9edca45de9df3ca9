package bind

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/limpet-mqtt/limpet/configs/internal/document"
)

var errNoEnvironment = errors.New("no environment")

func (d *Decoder) decodeScalar(key string, node *document.Node, v reflect.Value, o options) {
	text, err := d.textOf(key, node, o)
	if errors.Is(err, errNoEnvironment) {
		if spellsOutPassword(key, node.Text) {
			d.Secrets = append(d.Secrets, key)
		}
		return
	}
	if text != "" && o.has("secret") || MayHoldPassword(node.Text) {
		d.Secrets = append(d.Secrets, key)
	}
	if err == nil {
		err = setScalar(v, text, o)
		d.noteUse(key, node.Text, text, v, o, err == nil)
	}
	if err != nil {
		d.Report(key, node.At, err.Error())
	} else if o.has("file") && text != "" {
		d.Files = append(d.Files, NamedFile{Key: key, Path: text})
	}
}

// MayHoldPassword says whether text is a URL with a login or a query. It goes by
// no grammar, as a password that is not escaped breaks that.
func MayHoldPassword(text string) bool {
	_, rest, _ := strings.Cut(text, "://")
	return strings.ContainsAny(rest, "@?")
}

// spellsOutPassword says whether a URL has a password or a query's value that no
// variable stands for.
func spellsOutPassword(key, text string) bool {
	if strings.HasSuffix(Name(key), ".urls") {
		text = asURL(text) // A variable may have the scheme.
	}
	_, rest, isURL := strings.Cut(text, "://")
	var parts []string
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		parts = append(parts, rest[strings.IndexByte(rest[:at], ':')+1:at])
	}
	if at := strings.IndexAny(rest, "?&"); at >= 0 {
		parts = append(parts, strings.Split(rest[at+1:], "&")...)
	}
	return isURL && slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(part, "${") })
}

// textOf returns a value's text, tidied and expanded as its options ask.
func (d *Decoder) textOf(key string, node *document.Node, o options) (string, error) {
	if node.Kind == document.Table || node.Kind == document.Array {
		return "", errors.New("takes a single value, not a list or a table; remove the brackets")
	}
	if strings.ContainsRune(node.Text, utf8.RuneError) {
		return "", errors.New("has a character that is not UTF-8; save the file as UTF-8")
	}
	text, names, err := d.expandEnvironment(node.Text)
	if err != nil {
		return "", err
	}
	d.noteVariables(key, names)
	// A value of nothing but spaces is meant: a separator, say.
	if trimmed := strings.Trim(text, " \t\u00a0"); trimmed != "" && !o.has("secret") && !o.has("verbatim") {
		text = trimmed
	}
	if o.has("fold") {
		text = strings.ToLower(strings.TrimSpace(text))
	}
	if o.has("node") || o.has("file") {
		text = strings.ReplaceAll(text, "{node_id}", d.NodeID)
	}
	if o.has("file") || o.has("path") && !strings.Contains(text, "://") {
		text = Resolve(node.At.File, strings.TrimSpace(text))
	}
	if stored, ok := d.Stored[text]; ok && o.has("file") {
		text = stored
	}
	return text, nil
}

// Resolve makes a relative path start at the file that names it.
func Resolve(file, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// expandEnvironment replaces ${NAME} by the variable's value, and $${ by ${.
func (d *Decoder) expandEnvironment(text string) (_ string, names []string, _ error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String(), names, nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !isVariableName(name) {
			return "", nil, errors.New("${ begins an environment variable, like ${NAME}; write $${ for the characters themselves")
		}
		if d.LookupEnv == nil {
			return "", nil, errNoEnvironment
		}
		value, set := d.LookupEnv(name)
		if !set {
			return "", nil, fmt.Errorf("the environment variable %s is not set; set it, or write $${ for the characters themselves", name)
		}
		out.WriteString(value)
		text, names = rest, append(names, name)
	}
}

func (d *Decoder) noteVariables(key string, names []string) {
	keys := []string{key}
	if strings.HasSuffix(key, "]") {
		keys = append(keys, key[:max(strings.LastIndexByte(key, '['), 0)])
	}
	for _, owner := range keys {
		for _, name := range names {
			if !slices.Contains(d.Variables[owner], name) {
				d.Variables[owner] = append(d.Variables[owner], name)
			}
		}
	}
}

func isVariableName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}

func setScalar(v reflect.Value, text string, o options) error {
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String:
		// The default keeps its spelling, so that writing it out is no change.
		if !o.has("fold") || !strings.EqualFold(text, v.String()) {
			v.SetString(text)
		}
		return nil
	case v.Kind() == reflect.Bool:
		return setBool(v, text)
	case v.CanFloat():
		return setFloat(v, text)
	default:
		return setInteger(v, text, o)
	}
}

func setBool(v reflect.Value, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		v.SetBool(true)
	case "false", "no", "off", "0":
		v.SetBool(false)
	default:
		return fmt.Errorf("%.40q is not a yes or a no; write true or false", text)
	}
	return nil
}

func setFloat(v reflect.Value, text string) error {
	f, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if n, notInteger := strconv.ParseUint(text, 0, 64); err != nil && notInteger == nil {
		f, err = float64(n), nil // like 0x8000
	}
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return fmt.Errorf("%.40q is not a number; write it like 0.5, with a point and no unit", text)
	}
	v.SetFloat(f)
	return nil
}

func setInteger(v reflect.Value, text string, o options) error {
	var n int64
	var err error
	switch {
	case isDuration(v.Type()):
		n, err = parseDuration(text, o.has("never"))
	case o.has("size"):
		n, err = parseSize(text, o)
	default:
		n, err = parseInteger(text)
	}
	switch {
	case err != nil:
		return err
	case v.CanInt() && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && n >= 0 && !v.OverflowUint(uint64(n)):
		v.SetUint(uint64(n))
	case n < 0:
		return fmt.Errorf("%d is too low; use 0 or more", n)
	default:
		return fmt.Errorf("%d is too high; use a lower number", n)
	}
	return nil
}

func parseInteger(text string) (int64, error) {
	digits, base := strings.ToLower(strings.ReplaceAll(text, "_", "")), 10
	if len(digits) > 2 && digits[0] == '0' && strings.ContainsAny(digits[1:2], "xob") {
		base = 0 // only with a prefix: "010" is ten
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(digits, ".0"), base, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%.40s is out of range; use a number with fewer digits", text)
	} else if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number; write digits only, like 1000", text)
	}
	return n, nil
}
