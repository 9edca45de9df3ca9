package configs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

// staysOnGateway says that a key names a private key, a password or a token.
func staysOnGateway(key string) bool {
	return strings.HasSuffix(key, ".key_file") || strings.HasSuffix(key, ".password_file") || strings.HasSuffix(key, ".token_file")
}

// Bundle gathers what a push of the config at path takes to one gateway, and
// lists the files that the gateway must have. It checks what can be checked
// without that gateway's files and variables. Its error is an *Error.
func Bundle(path, node string) (b fleet.Bundle, needed []string, _ error) {
	l := newLoader(Source{File: path, ShowVariables: true})
	l.decoder.LookupEnv, l.decoder.NodeID = nil, node
	dir := filepath.Dir(l.main)
	if root := l.readMain(); root != nil {
		root.Take("node_id")
		root.Take("fleet")
		l.decodeKeys(root, dir)
	}
	l.refuseSecrets()

	b = fleet.Bundle{Main: filepath.Base(l.main), Files: map[string][]byte{}}
	for file, text := range l.config.texts {
		name, _ := filepath.Rel(dir, file) // Both are absolute.
		if b.Files[name] = []byte(text); !filepath.IsLocal(name) {
			l.reportSyntax(document.Position{File: file}, "is included from outside the config's directory, so it cannot travel with it; move it there")
		}
	}
	for _, file := range l.decoder.Files {
		name, _ := filepath.Rel(dir, file.Path)
		if !filepath.IsLocal(name) {
			needed = append(needed, file.Path)
			continue
		}
		switch data, err := l.readToSend(file); {
		case errors.Is(err, errStays):
			needed = append(needed, name)
		case err != nil:
			l.reportf(file.Key, "%s %v", file.Path, err)
		default:
			b.Files[name] = data
		}
	}
	if len(l.problems) > 0 {
		return b, nil, l.refusal()
	}
	slices.Sort(needed)
	return b, slices.Compact(needed), nil
}

var errStays = errors.New("stays on the gateway")

func (l *loader) readToSend(file bind.NamedFile) ([]byte, error) {
	isSecret := func(other bind.NamedFile) bool { return other.Path == file.Path && staysOnGateway(other.Key) }
	if _, err := fs.Stat(l.files, textfile.Name(file.Path)); errors.Is(err, fs.ErrNotExist) || slices.ContainsFunc(l.decoder.Files, isSecret) {
		return nil, errStays
	}
	data, err := l.config.Inputs.read(l.files, file.Path)
	if text, _ := textfile.Decode(data); bytes.Contains(text, []byte("PRIVATE KEY-----")) {
		return nil, errStays
	}
	return data, err
}

// refuseSecrets keeps secrets off the upstream, since a push is signed and not encrypted.
func (l *loader) refuseSecrets() {
	keys := l.decoder.Secrets
	for i := range l.config.Bridges {
		if b := &l.config.Bridges[i]; b.Username != "" && b.UsernameIsSecret() {
			keys = append(keys, fmt.Sprintf("bridge[%d].username", i))
		}
	}
	for _, key := range keys {
		l.reportf(key, "holds a secret, and whoever can read a push's topic can read the push; name a file that is on the gateway, or write ${NAME} for a variable in its environment file")
	}
}
