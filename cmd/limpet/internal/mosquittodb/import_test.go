package mosquittodb

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/configs"
	"github.com/limpet-mqtt/limpet/edge"
	"github.com/limpet-mqtt/limpet/edge/store"
)

// Each sample was written by the Mosquitto that it is named after. It has two
// sessions and a bridge, three messages for each of them, of which one has expired,
// and two retained values.
var samples = []string{"2.0.11.db", "2.1.2.db"}

const siteConfig = `
[storage]
dir = "data"
allow_volatile = true
min_free = "1MiB"

[[bridge]]
name = "uplink"
urls = ["mqtt://127.0.0.1:1"]
client_id = "site"
out = [{ filter = "plant/#" }]
`

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	for _, c := range chunks(data) { // What was to expire has, whatever today's date.
		if expires := c[chunkHeaderBytes:][8:]; kindOf(c) == messageChunk && binary.LittleEndian.Uint64(expires) != 0 {
			binary.LittleEndian.PutUint64(expires, 1)
		}
	}
	return data
}

func site(t testing.TB) *configs.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "limpet.toml")
	check(t, os.WriteFile(path, []byte(siteConfig), 0o600))
	config, err := configs.Load(configs.Source{File: path})
	check(t, err)
	return config
}

func open(data []byte) (*File, error) {
	return Open("m.db", io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

// chunks splits a sample after its header.
func chunks(data []byte) (all [][]byte) {
	for data = data[headerBytes:]; len(data) > 0; {
		size := chunkHeaderBytes + binary.BigEndian.Uint32(data[4:])
		all, data = append(all, data[:size]), data[size:]
	}
	return all
}

func kindOf(chunk []byte) chunkType { return chunkType(binary.BigEndian.Uint32(chunk)) }

func frame(kind chunkType, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(kind)), uint32(len(body))), body...)
}

// withClientHead cuts the clients' fixed parts down, as other writers have them.
func withClientHead(data []byte, version byte, fixedBytes int) []byte {
	out := slices.Clone(data[:headerBytes])
	out[headerBytes-1] = version
	for _, c := range chunks(data) {
		if body := c[chunkHeaderBytes:]; kindOf(c) == clientChunk {
			c = frame(clientChunk, slices.Concat(body[:fixedBytes], body[24:]))
		}
		out = append(out, c...)
	}
	return out
}

func TestEveryWritersFileGivesTheSameStore(t *testing.T) {
	usual := sample(t, samples[0])
	for name, data := range map[string][]byte{
		samples[0]: usual, samples[1]: sample(t, samples[1]),
		"version 5": withClientHead(usual, 5, 16), "32-bit x86": withClientHead(usual, 6, 20),
		"an unknown chunk": append(slices.Clone(usual), frame(99, []byte("later"))...),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, err := open(data)
			check(t, err)
			config := site(t)
			report, err := Import(t.Context(), f, config, nil)
			check(t, err)
			const want = "Taken: 2 retained values 2 sessions 3 subscriptions 4 queued messages 2 messages for the bridge uplink Left: 3 messages: expired"
			if got := strings.Join(strings.Fields(report.String()), " "); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			if got, want := waiting(t, config.Storage.Dir), []string{
				"$bridge/uplink plant/heat=61 1 []", "$bridge/uplink plant/level=12.5 1 []",
				"logger plant/heat=61 2 [300]", "logger plant/level=12.5 1 [300]",
				"panel plant/heat=61 1 []", "panel plant/level=12.5 1 []",
			}; !slices.Equal(got, want) {
				t.Errorf("got  %q\nwant %q", got, want)
			}
		})
	}
}

func waiting(t *testing.T, dir string) (lines []string) {
	t.Helper()
	in, err := store.Inspect(dir)
	check(t, err)
	defer in.Close()
	check(t, in.Messages(func(m store.Queued) error {
		for _, to := range m.To {
			lines = append(lines, fmt.Sprintf("%s %s=%s %d %v", to.Session.ClientID, m.Topic, m.Payload, to.QoS, to.SubIDs))
		}
		return nil
	}, func(int64) {}))
	slices.Sort(lines)
	return lines
}

// readAll decodes every record, as an import would.
func readAll(dir string, data []byte) error {
	f, err := open(data)
	if err != nil {
		return err
	}
	contents, err := f.survey()
	if err != nil {
		return err
	}
	x, _, err := f.indexMessages(dir, contents)
	if err != nil {
		return err
	}
	x.close()
	if err := f.clients(func(client) error { return nil }); err != nil {
		return err
	}
	if err := each(f, subscriptionChunk, (*fields).subscription, func(subscription) error { return nil }); err != nil {
		return err
	}
	return f.messageHeads(func(offset int64, _ messageHead) error {
		_, err := f.message(offset, 1<<20)
		return err
	})
}

func TestACutInsideARecordIsRefused(t *testing.T) {
	dir := t.TempDir()
	for _, name := range samples {
		data := sample(t, name)
		whole, end := map[int]bool{}, headerBytes
		for _, c := range chunks(data) {
			end += len(c)
			whole[end] = true
		}
		for size := range data {
			if err := readAll(dir, data[:size]); (err == nil) != whole[size] || err != nil && !strings.Contains(err.Error(), "cut short") {
				t.Errorf("%s, cut at %d: %v", name, size, err)
			}
		}
	}
}

func TestACutBetweenRecordsIsSuspectedAndBarsNothing(t *testing.T) {
	data, config := sample(t, samples[0]), site(t)
	size := headerBytes
	for _, c := range chunks(data) {
		if kindOf(c) == configChunk || kindOf(c) == messageChunk {
			size += len(c)
		}
	}
	for _, step := range []struct {
		data []byte
		want string
	}{{data[:size], "compare its size"}, {data, " 2 sessions"}} {
		f, err := open(step.data)
		check(t, err)
		report, err := Import(t.Context(), f, config, nil)
		if check(t, err); !strings.Contains(report.String(), step.want) {
			t.Errorf("no %q in\n%s", step.want, report)
		}
	}
}

func TestOnlyItsIDMakesAQueueABacklog(t *testing.T) {
	for name, c := range map[string]struct {
		first, second string // the client ids of two bridges with the same rules
		localIDs      LocalIDs
		want          string
	}{
		"by default":      {"other", "site", nil, "2 messages for the bridge second"},
		"as named":        {"other", "another", LocalIDs{"first": "local.site"}, "2 messages for the bridge first"},
		"neither":         {"other", "another", nil, `match no [[bridge]]: ["local.site"]`},
		"named otherwise": {"site", "other", LocalIDs{"first": "mine"}, `match no [[bridge]]: ["local.site"]`},
		"both":            {"site", "site", nil, "may be for the bridge first or for second"},
		"both, one named": {"site", "site", LocalIDs{"first": "mine"}, "2 messages for the bridge second"},
		"no such bridge":  {"site", "other", LocalIDs{"third": "mine"}, `no bridge "third"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := site(t)
			config.Bridges = append(config.Bridges, config.Bridges[0])
			config.Bridges[0].Name, config.Bridges[0].ClientID = "first", c.first
			config.Bridges[1].Name, config.Bridges[1].ClientID = "second", c.second
			f, err := open(sample(t, samples[0]))
			check(t, err)
			report, err := Import(t.Context(), f, config, c.localIDs)
			got := fmt.Sprint(err)
			if err == nil {
				got = report.String()
			}
			if !strings.Contains(got, c.want) || strings.Count(got, "for the bridge") != strings.Count(c.want, "for the bridge") {
				t.Errorf("got\n%s\nwant %s", got, c.want)
			}
		})
	}
}

func TestForeignFilesAreNamed(t *testing.T) {
	header := func(version byte) string { return magic + "\x00\x00\x00\x00\x00\x00\x00" + string(version) }
	for start, want := range map[string]string{
		"listener 1883\n":     "is not a Mosquitto database",
		"SQLite format 3\x00": "is an SQLite database",
		header(4):             "from before Mosquitto 1.6",
		header(7):             "upgrade limpet",
	} {
		if _, err := open([]byte(start)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", start, err, want)
		}
	}
}

// A heapWatch notes the most that is live while a file is being read.
type heapWatch struct {
	io.ReaderAt
	reads int
	peak  uint64
}

func (w *heapWatch) ReadAt(p []byte, offset int64) (int, error) {
	if w.reads++; w.reads%5000 == 0 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		w.peak = max(w.peak, stats.HeapAlloc)
	}
	return w.ReaderAt.ReadAt(p, offset)
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	const count, payloadBytes = 10_000, 6000
	file, err := os.Create(filepath.Join(t.TempDir(), "m.db"))
	check(t, err)
	defer func() { check(t, file.Close()) }()
	write := func(chunk []byte) {
		_, err := file.Write(chunk)
		check(t, err)
	}
	data := sample(t, samples[0])
	write(data[:headerBytes+len(chunks(data)[0])])
	message := append([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"+
		"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x01\x00t"), make([]byte, payloadBytes)...)
	binary.BigEndian.PutUint32(message[16:], payloadBytes)
	for id := range uint64(count) {
		binary.LittleEndian.PutUint64(message, id)
		write(frame(messageChunk, message))
	}
	write(frame(clientChunk, []byte("\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff\x00\x00\x00\x01\x00\x00\x00\x00c")))
	for id := range uint64(count) {
		write(frame(entryChunk, append(binary.LittleEndian.AppendUint64(nil, id), "\x00\x01\x00\x01\x01\x0b\x00\x01c"...)))
	}
	size, err := file.Seek(0, io.SeekCurrent)
	check(t, err)

	watch := &heapWatch{ReaderAt: file}
	f, err := Open("m.db", io.NewSectionReader(watch, 0, size))
	check(t, err)
	report, err := Import(t.Context(), f, site(t), nil)
	check(t, err)
	if report.Messages != count || watch.peak == 0 || watch.peak > uint64(size/3) {
		t.Errorf("%d messages of a file of %d bytes took %d bytes of heap", report.Messages, size, watch.peak)
	}
}

func TestAUserNameIsTrustedOnlyWhereItWasChecked(t *testing.T) {
	open := configs.Listener{Address: ":1", PasswordFile: new("")}
	guarded, secure := configs.Listener{Address: ":2"}, configs.Listener{Address: ":3", UsernameFromCert: true}
	for _, c := range []struct {
		listeners []configs.Listener
		user      string
		port      uint16
		want      edge.AuthMethod
	}{
		{[]configs.Listener{open, guarded}, "ann", 1, edge.Anonymous},
		{[]configs.Listener{open, guarded}, "ann", 2, edge.ByPassword},
		{[]configs.Listener{open, guarded}, "", 2, edge.Anonymous},
		{[]configs.Listener{guarded, open}, "ann", 0, edge.Anonymous},
		{[]configs.Listener{guarded, secure}, "ann", 0, edge.ByCertificate},
	} {
		l := loader{config: &configs.Config{Listeners: c.listeners, Auth: configs.Auth{PasswordFile: "passwords"}}}
		if got := l.origin("c", c.user, c.port).AuthMethod; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestASessionKeepsTheTimeThatItHadLeft(t *testing.T) {
	now := time.Unix(1000, 0)
	for c, want := range map[client]time.Duration{
		{interval: neverExpires, expires: 5}: edge.Never,
		{interval: 600, expires: 1060}:       time.Minute,
		{interval: 600}:                      10 * time.Minute,
		{interval: 600, expires: 999}:        0,
		{interval: 600, expires: -1 << 63}:   0,
	} {
		if got := c.timeLeft(now); got != want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range samples {
		f.Add(sample(f, name))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := readAll(dir, data); err != nil && !strings.HasPrefix(err.Error(), "m.db ") {
			t.Errorf("the error does not say what is wrong with the file: %v", err)
		}
	})
}

// FuzzImport is slower, but shows that what the reader lets through makes a sound store.
func FuzzImport(f *testing.F) {
	f.Add(sample(f, samples[0]))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := open(data)
		if err != nil {
			return
		}
		config := site(t)
		if _, err := Import(t.Context(), file, config, nil); err != nil {
			return
		}
		in, err := store.Inspect(config.Storage.Dir)
		check(t, err)
		defer in.Close()
		if check(t, in.Messages(func(store.Queued) error { return nil }, func(int64) {})); len(in.Losses) > 0 {
			t.Errorf("the store is damaged: %v", in.Losses)
		}
	})
}
