package configs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/limpet-mqtt/limpet/configs/internal/bind"
	"github.com/limpet-mqtt/limpet/configs/internal/document"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/printable"
	"github.com/limpet-mqtt/limpet/edge/textfile"
)

const (
	defaultAddress = "127.0.0.1:1883"
	maxProblems    = 100
)

// Source says where a config comes from: the command line's flags.
type Source struct {
	// File is the main file. If it is empty, SystemFile is used if it exists.
	File string
	// Listen replaces the listeners, and DataDir replaces storage.dir.
	Listen, DataDir string
	// OpenDir is the data directory of a running gateway. It has the node id until
	// the next start, wherever storage.dir now points.
	OpenDir string
	// FS holds the files, from the root down. If it is nil, they are this machine's.
	FS fs.FS
	// ShowVariables lets problems quote what a ${NAME} stands for, and any URL. It is
	// for a terminal: a gateway's problems reach its clients, its log and its upstream.
	ShowVariables bool
}

func (s Source) files() fs.FS {
	if s.FS == nil {
		return textfile.Host
	}
	return s.FS
}

// Path returns the absolute path of the main file, or "" if there is none.
func (s Source) Path() string {
	if s.File != "" {
		return absolute(s.File)
	}
	if _, err := fs.Lstat(s.files(), textfile.Name(SystemFile)); !errors.Is(err, fs.ErrNotExist) {
		return SystemFile
	}
	return ""
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// Load reads and checks a config. Its error is an *Error.
func Load(source Source) (*Config, error) {
	l := newLoader(source)
	if l.decode() {
		l.check()
	}
	if len(l.problems) > 0 {
		return nil, l.refusal()
	}
	return l.config, nil
}

// A loader is the state of one Load.
type loader struct {
	source  Source
	files   fs.FS
	config  *Config
	decoder bind.Decoder
	// main is the TOML file to begin with.
	main string
	// local is the gateway's own config, if this load is of a push.
	local *Config
	// saved, if not nil, stands in for the TOML files on disk.
	saved map[string]string
	// budget is how many more bytes of TOML may be read.
	budget int
	// environment is nil until a variable is asked for.
	environment map[string]string

	problems []Problem
	failed   map[string]bool // keys that have a problem already
}

func newLoader(source Source) *loader {
	l := &loader{
		source: source,
		files:  source.files(),
		config: &Config{Path: source.Path(), Inputs: Inputs{}, source: source, texts: map[string]string{}},
		budget: maxConfigBytes,
		failed: map[string]bool{},
	}
	l.main = l.config.Path
	l.decoder = bind.Decoder{Report: l.reportAt, LookupEnv: l.lookupEnv, Positions: map[string]document.Position{}, Variables: map[string][]string{}}
	return l
}

// decode fills the config from its files, its flags and the defaults. It
// returns false if there is nothing worth checking.
func (l *loader) decode() bool {
	c := l.config
	root := document.NewTable(document.Position{})
	if c.Path != "" {
		if root = l.readMain(); root == nil {
			return false
		}
	}
	if l.local != nil {
		l.keepIdentity(root)
		return true
	}
	// The directory may hold the node id, and any other value may hold {node_id}.
	dir := l.decodeDataDir(root)
	if id := root.Take("node_id"); id != nil {
		bind.Decode(&l.decoder, "node_id", id, &l.decoder.NodeID)
		l.decoder.NodeIDVaries = len(l.decoder.Variables["node_id"]) > 0
	} else if l.decoder.NodeID = l.givenNodeID(); l.decoder.NodeID == "" {
		l.decoder.NodeID, c.unkeptSuffix = defaultNodeID(l.files, cmp.Or(l.source.OpenDir, dir))
	}
	l.decodeKeys(root, dir)
	return true
}

// decodeKeys reads all but the node id and the data directory.
func (l *loader) decodeKeys(root *document.Node, dataDir string) {
	c := l.config
	l.expandProfiles(root)
	bind.Decode(&l.decoder, "", root, c)
	c.NodeID, c.Storage.Dir = l.decoder.NodeID, dataDir
	l.noteUses()
	if l.source.Listen != "" || len(c.Listeners) == 0 {
		l.listenOnlyOn(cmp.Or(l.source.Listen, defaultAddress))
	}
}

func (l *loader) decodeDataDir(root *document.Node) string {
	dir := defaultDataDir(l.config.Path)
	if node := root.Get("storage").Get("dir"); node != nil {
		root.Get("storage").Take("dir")
		bind.Decode(&l.decoder, "storage.dir", node, &dir)
		dir = bind.Resolve(node.At.File, strings.TrimSpace(dir))
		if flag := l.source.DataDir; flag != "" && absolute(flag) != dir {
			l.warnf("storage.dir", "storage.dir is ignored, as --data names %s; remove the key, or mount the place that it names there", absolute(flag))
		}
	}
	if l.source.DataDir != "" {
		return absolute(l.source.DataDir)
	}
	return dir
}

func defaultDataDir(configPath string) string {
	if configPath == SystemFile {
		return systemDataDir
	}
	return absolute(bind.Resolve(configPath, edge.DefaultSettings().Storage.Dir))
}

// listenOnlyOn replaces the listeners, and forgets the files that they named.
func (l *loader) listenOnlyOn(address string) {
	isListener := func(key string) bool { return strings.HasPrefix(key, "listener[") }
	maps.DeleteFunc(l.decoder.Positions, func(key string, _ document.Position) bool { return isListener(key) })
	l.decoder.Files = slices.DeleteFunc(l.decoder.Files, func(f bind.NamedFile) bool { return isListener(f.Key) })
	l.decoder.Positions["listener[0]"] = document.Position{}
	l.config.Listeners = []Listener{{Address: address, Protocol: "mqtt", AllowAnonymous: isLocal(address)}}
}

func (l *loader) isSet(key string) bool {
	_, set := l.decoder.Positions[key]
	return set
}

// position returns where a key was written or, failing that, its table.
func (l *loader) position(key string) document.Position {
	for {
		if at, ok := l.decoder.Positions[key]; ok || key == "" {
			return at
		}
		key = parentKey(key)
	}
}

func parentKey(key string) string { return key[:max(strings.LastIndexAny(key, ".["), 0)] }

// reportf records a problem with a key, unless the key has one already: what
// could not be read would otherwise be reported again as missing.
func (l *loader) reportf(key, format string, args ...any) {
	if !l.failed[key] {
		l.reportAt(key, l.position(key), fmt.Sprintf(format, args...))
	}
}

func (l *loader) reportAt(key string, at document.Position, message string) {
	if key != "" {
		l.failed[key] = true
	}
	if message != "" && len(l.problems) < maxProblems {
		l.problems = append(l.problems, l.problemAt(key, at, message))
	}
}

func (l *loader) reportSyntax(at document.Position, message string) { l.reportAt("", at, message) }

func (l *loader) warnf(key, format string, args ...any) {
	l.config.Warnings = append(l.config.Warnings, l.problemAt("", l.position(key), fmt.Sprintf(format, args...)))
}

func (l *loader) problemAt(key string, at document.Position, message string) Problem {
	p := l.conceal(key, Problem{File: at.File, Line: at.Line, Message: message})
	if key != "" {
		p.Message = bind.Name(key) + ": " + p.Message
	}
	p.Message = printable.String(p.Message)
	return p
}

// refusal lists the problems in reading order: the main file first, then by line.
func (l *loader) refusal() *Error {
	l.noteUses()
	rank := func(p Problem) string { return strings.TrimPrefix(p.File, l.main) }
	slices.SortStableFunc(l.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Line, b.Line))
	})
	return &Error{Problems: slices.Compact(l.problems), Inputs: l.config.Inputs, Mask: l.config.mask}
}
