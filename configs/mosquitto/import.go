// Package mosquitto translates a mosquitto.conf into Limpet's config.
//
// What Mosquitto runs, the translation runs with the same effect, or the result
// has an obstacle that names the line. Even then access never gets wider: a
// listener with an obstacle admits nobody, and a bridge is commented out. What
// differs only to an operator, such as logging and tuning, gets a note.
package mosquitto

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/limpet-mqtt/limpet/configs"
)

// Result is a translated config.
type Result struct {
	// TOML is the config. It ends with Obstacles, Differences and Notes, as comments.
	TOML string
	// Obstacles name, by file and line, what keeps TOML from doing what Mosquitto did.
	Obstacles []string
	// Differences say where clients may still notice the move, also for want of a line.
	Differences []string
	// Notes name what was left out or changed without such an effect.
	Notes []string
	// Database is the file in which Mosquitto keeps its data, if it keeps any.
	Database string
	// LocalIDs has the local_clientid of each bridge that has one, by its name in TOML.
	LocalIDs map[string]string
}

// Import translates the file at path and those that it includes. An error means
// that Mosquitto would not run them either.
func Import(path string) (Result, error) {
	s, err := read(path)
	if err != nil {
		return Result{}, err
	}
	t := &translation{setup: s, dataDir: serviceDataDir, bridgeNames: map[string]bool{}, localIDs: map[string]string{}}
	t.comment("Translated from " + path + ".")
	if len(s.all) == 0 {
		t.comment("It has no options, so these are Mosquitto's defaults.")
	}
	t.blockNodeIDs()
	t.plugins()
	t.storage()
	t.sessions()
	t.limits()
	t.log()
	t.access()
	for _, b := range s.bridges {
		t.bridge(b)
	}
	if t.err != nil {
		return Result{}, t.err
	}
	elsewhere, err := t.check()
	if err != nil {
		return Result{}, err
	}
	return t.finish(elsewhere), nil
}

// A translation writes TOML while it takes options out of a setup.
type translation struct {
	*setup
	out strings.Builder
	// sources has the option behind each line of out, or nil.
	sources []*option
	// header is written before the next key, so that no table is left empty.
	header string
	// opener is the option behind the table that is being written, or nil.
	opener *option
	// off comments out whatever is written.
	off bool

	database    string
	dataDir     string
	usesSQLite  bool
	packetBytes int64
	queueBytes  int64 // or zero, for no limit
	bridgeNames map[string]bool
	localIDs    map[string]string
	differences []string
	err         error // the first value that Mosquitto would refuse too
}

// differ records a difference that is due to o, or to a default if o is nil.
func (t *translation) differ(o *option, text string) {
	if o != nil {
		text = o.describe(text)
	}
	t.differences = append(t.differences, text)
}

// check loads the translation as Limpet will, and makes each problem an obstacle
// of the option behind it. It returns those that lie in other files.
func (t *translation) check() (elsewhere []string, err error) {
	draft, err := os.CreateTemp("", "limpet-import-*.toml")
	if err != nil {
		return nil, fmt.Errorf("cannot check the result: %w; set TMPDIR to a writable directory", err)
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.WriteString(t.out.String())
	if err := errors.Join(err, draft.Close()); err != nil {
		return nil, fmt.Errorf("cannot check the result: %w", err)
	}
	_, err = configs.Load(configs.Source{File: draft.Name(), DataDir: t.dataDir})
	refusal, refused := errors.AsType[*configs.Error](err)
	if !refused {
		return nil, err
	}
	for _, p := range refusal.Problems {
		p.Message = strings.ReplaceAll(p.Message, draft.Name(), "the output")
		switch {
		case p.File != draft.Name():
			elsewhere = append(elsewhere, p.String())
		case p.Line > 0 && p.Line <= len(t.sources) && t.sources[p.Line-1] != nil:
			t.sources[p.Line-1].block(p.Message)
		default:
			elsewhere = append(elsewhere, t.path+": "+p.Message)
		}
	}
	return elsewhere, nil
}

func (t *translation) finish(elsewhere []string) Result {
	r := Result{Differences: t.differences, Database: t.database, LocalIDs: t.localIDs}
	for _, o := range t.all {
		if !o.taken && o.obstacle == "" {
			o.leaveOut()
		}
		if o.obstacle != "" {
			r.Obstacles = append(r.Obstacles, o.describe(o.obstacle))
		} else if o.note != "" {
			r.Notes = append(r.Notes, o.describe(o.note))
		}
	}
	r.Obstacles = append(r.Obstacles, elsewhere...)
	t.appendix("This config does not yet do what Mosquitto did:", r.Obstacles)
	t.appendix("Still different:", r.Differences)
	t.appendix("Not carried over as it was:", r.Notes)
	r.TOML = t.out.String()
	return r
}

func (t *translation) appendix(title string, lines []string) {
	t.begin("# "+title, nil)
	for _, line := range lines {
		t.comment(line)
	}
}
