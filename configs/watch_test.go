package configs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/wal/atomicfile"
)

// watch reloads as a gateway does, and sends each config's node id, or "refused".
func (s site) watch() <-chan string {
	results := make(chan string, 100)
	w := NewWatcher(slog.New(slog.DiscardHandler))
	w.poll = time.Hour // only events may lead to a reload
	w.Watch(s.load().Inputs)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		w.Run(ctx, func(Inputs) {
			c, err := Load(s.source())
			if refusal, ok := errors.AsType[*Error](err); ok {
				w.Watch(refusal.Inputs)
				results <- "refused"
			} else {
				w.Watch(c.Inputs)
				results <- c.NodeID
			}
		})
	}()
	return results
}

// await returns the results that came before the wanted one.
func await(t *testing.T, results <-chan string, want string) (before []string) {
	t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case got := <-results:
			if got == want {
				return before
			}
			before = append(before, got)
		case <-timeout:
			t.Fatalf("no reload gave %q; got %q", want, before)
		}
	}
}

func named(id string) string { return fmt.Sprintf("node_id = %q\n", id) }

func (s site) link(target, name string) {
	s.check(os.Symlink(target, s.path(name+".new")))
	s.check(os.Rename(s.path(name+".new"), s.path(name)))
}

func TestEveryWayOfSavingIsSeenAgainAndAgain(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(s site, id string){
		"in place": func(s site, id string) { s.write("limpet.toml", named(id)) },
		"by rename": func(s site, id string) {
			s.write("draft", named(id))
			s.check(os.Rename(s.path("draft"), s.path("limpet.toml")))
		},
		"by delete and create": func(s site, id string) {
			s.check(os.Remove(s.path("limpet.toml")))
			s.write("limpet.toml", named(id))
		},
		"by swapping the link": func(s site, id string) {
			s.write(id+"/config", named(id))
			s.link(s.path(id+"/config"), "limpet.toml")
		},
		"behind the link": func(s site, id string) {
			s.write("far/away/config", named(id))
			if id == "v0" {
				s.link("far/../far/away/config", "limpet.toml")
			}
		},
		"by swapping a linked directory": func(s site, id string) {
			s.write(id+"/limpet.toml", named(id))
			if s.link(id, "..data"); id == "v0" {
				s.link("..data/limpet.toml", "limpet.toml")
			}
		},
		"by replacing the directory": func(s site, id string) {
			s.check(os.Rename(s.dir, s.dir+id))
			s.write("limpet.toml", named(id))
		},
		"as includes come and go": func(s site, id string) {
			s.check(os.RemoveAll(s.path("conf.d")))
			if s.write("conf.d/"+id+".toml", named(id)); id == "v0" {
				s.write("limpet.toml", `include = ["conf.d/*.toml"]`)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := site{t, t.TempDir() + "/etc"}
			s.write("limpet.toml", quiet)
			save(s, "v0")
			results := s.watch()
			for _, id := range []string{"v1", "v2", "v3", "v4"} {
				save(s, id)
				await(t, results, id)
			}
		})
	}
}

func TestNamedFilesAreWatchedEvenWhileMissing(t *testing.T) {
	t.Parallel()
	secure := strings.Replace(fmt.Sprintf(oneBridge, "username = \"u\"\npassword_file = \"secret/token\"\nca_file = \"ca/b.crt\""), "mqtt:", "mqtts:", 1)
	s := newSite(t, named("v")+"[[listener]]\naddress = \":1\"\nacl_file = \"rules/acl\"\ncert_file = \"tls/a.crt\"\nkey_file = \"tls/a.key\"\n"+secure)
	restore := map[string]func(){
		"rules":  func() { s.write("rules/acl", "topic a\n") },
		"secret": func() { s.write("secret/token", "t") },
		"tls":    func() { s.writeKeyPair("tls/a", tomorrow()) },
		"ca":     func() { s.writeKeyPair("ca/b", tomorrow()) },
	}
	for _, write := range restore {
		write()
	}
	results := s.watch()
	for dir, write := range restore {
		s.check(os.RemoveAll(s.path(dir)))
		await(t, results, "refused")
		write()
		await(t, results, "v")
	}
}

func TestASlowCopyIsWaitedFor(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells who has a file open")
	}
	s := newSite(t, named("old"))
	results := s.watch()
	for _, id := range []string{"as the watch begins", "under the watch"} {
		f, err := os.Create(s.path("limpet.toml"))
		s.check(err)
		for _, part := range []string{"log.level = \"info\"\n", named(id)} {
			_, err = f.WriteString(part)
			s.check(err)
			time.Sleep(3 * quietTime) // the first part is a valid config by itself
		}
		s.check(f.Close())
		if before := await(t, results, id); len(before) > 0 {
			t.Errorf("%s: loaded %q from half a file", id, before)
		}
	}
}

func TestSavingTheSameTextIsNoChange(t *testing.T) {
	t.Parallel()
	s := newSite(t, named("same"))
	results := s.watch()
	s.check(atomicfile.Replace(s.path("limpet.toml"), []byte(named("same"))))
	s.write("neighbour", "noise")
	time.Sleep(3 * quietTime)
	s.check(atomicfile.Replace(s.path("limpet.toml"), []byte(named("other"))))
	if before := await(t, results, "other"); len(before) > 0 {
		t.Errorf("reloaded %q for nothing", before)
	}
}
