// Package diagnose makes the archive that someone far from a gateway needs to
// see what is wrong with it. It holds no secret and no payload.
package diagnose

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/limpet-mqtt/limpet/bridge/fleet"
	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/admin"
	"github.com/limpet-mqtt/limpet/serialio"
)

const (
	hidden         = "(hidden)"
	listedFilesMax = 200
)

// Report is what goes in. Of a gateway that is not running, only the first
// three are known, and Config only if it loads.
type Report struct {
	Version string
	DataDir string
	Config  *configs.Config
	// Problems says why there is no Config, or no Status.
	Problems []string
	// Mask has the variables to hide in all but Log, which has hidden its own.
	Mask configs.Mask

	Status *admin.Status
	Ports  []serialio.Status
	Events []fleet.Event
	Log    string
}

// AlarmText returns an alarm's message without any input that a device sent.
func AlarmText(alarm edge.Alarm) string {
	if strings.HasPrefix(alarm.Name, "serial/") {
		return WithoutQuotes(alarm.Message)
	}
	return alarm.Message
}

// Archive returns the report as a .tar.gz.
func (r *Report) Archive() ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, file := range r.files() {
		header := tar.Header{Name: "limpet-diagnostics/" + file.name, Mode: 0o644, Size: int64(len(file.text)), ModTime: time.Now()}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write([]byte(file.text)); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return out.Bytes(), err
}

type file struct{ name, text string }

func (r *Report) files() []file {
	files := []file{{"versions.txt", r.versions()}, {"store.txt", r.Mask.Hide(r.DataDir) + ": " + listStore(r.DataDir)}}
	if len(r.Problems) > 0 {
		files = append(files, file{"problems.txt", r.Mask.Hide(strings.Join(r.Problems, "\n")) + "\n"})
	}
	if r.Config != nil {
		files = append(files, file{"config.toml", r.Config.AsWritten(r.Mask)})
	}
	if r.Status != nil {
		status := *r.Status
		status.Serial, status.Alarms = nil, slices.Clone(status.Alarms) // Both have samples of the input.
		for i := range status.Alarms {
			alarm := &status.Alarms[i]
			alarm.Name, alarm.Message = AlarmName(r.Mask, alarm.Name), AlarmText(*alarm)
		}
		files = append(files, file{"status.json", r.discreetJSON(indented(status))}, file{"ports.json", r.discreetJSON(indented(portsOf(r.Ports)))},
			file{"events.json", r.discreetJSON(indented(append([]fleet.Event{}, r.Events...)))}, file{"log.txt", r.Log})
	}
	return files
}

func indented[T admin.Status | []port | []fleet.Event](value T) string {
	text, _ := json.MarshalIndent(value, "", "  ") // The API serves the same.
	return string(text) + "\n"
}

func (r *Report) versions() string {
	text := fmt.Sprintf("limpet %s %s/%s %s\n", r.Version, runtime.GOOS, runtime.GOARCH, runtime.Version())
	for _, path := range []string{"/sys/firmware/devicetree/base/model", "/proc/version", "/etc/os-release"} {
		if data, err := os.ReadFile(path); err == nil {
			text += strings.Trim(string(data), "\x00\n") + "\n"
		}
	}
	return text
}

// listStore gives the store's format and the sizes of its files, and reads no other.
func listStore(dir string) string {
	root := os.DirFS(dir)
	format, _ := fs.ReadFile(root, "format") // The list shows whether it is there.
	var list strings.Builder
	var count, total int64
	_ = fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error { // which never fails
		if err != nil {
			fmt.Fprintln(&list, err)
		} else if info, err := entry.Info(); err == nil && !info.IsDir() {
			if count++; count <= listedFilesMax {
				fmt.Fprintf(&list, "%12d  %s  %s\n", info.Size(), info.ModTime().UTC().Format(time.RFC3339), path)
			}
			total += info.Size()
		}
		return nil
	})
	return fmt.Sprintf("%.40q, %d files, %d bytes\n%s", bytes.TrimSpace(format), count, total, &list)
}

// A port is what may be told of a serialio.Status.
type port struct {
	Name   string         `json:"name"`
	Format string         `json:"format"`
	State  serialio.State `json:"state"`
	Since  time.Time      `json:"since"`
	Cause  string         `json:"cause,omitempty"`
	Cure   string         `json:"cure,omitempty"`
	Port   string         `json:"port"`
	Device string         `json:"device,omitempty"`
	serialio.Counters
	LastReading time.Time `json:"last_reading,omitzero"`
	LastReject  string    `json:"last_reject,omitempty"`
	Units       []unit    `json:"units,omitempty"`
}

type unit struct {
	Name     string         `json:"name"`
	State    serialio.State `json:"state"`
	Cause    string         `json:"cause,omitempty"`
	Readings uint64         `json:"readings"`
	Timeouts uint64         `json:"timeouts"`
}

func portsOf(all []serialio.Status) []port {
	ports := make([]port, len(all))
	for i := range all {
		s, p := &all[i], &ports[i]
		*p = port{Name: s.Name, Format: s.Format, State: s.State, Since: s.Since, Cause: WithoutQuotes(s.Cause), Cure: s.Cure, Port: s.Port, Device: s.Device, Counters: s.Counters}
		if s.LastReading != nil {
			p.LastReading = s.LastReading.Time
		}
		if s.LastReject != nil {
			p.LastReject = WithoutQuotes(s.LastReject.Reason)
		}
		for _, u := range s.Units {
			p.Units = append(p.Units, unit{u.Name, u.State, WithoutQuotes(u.Cause), u.Readings, u.Timeouts})
		}
	}
	return ports
}
