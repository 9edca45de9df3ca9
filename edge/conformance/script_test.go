package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/limpet-mqtt/limpet/edge"
)

var (
	versionNames = map[int]string{v31: "3.1", v311: "3.1.1", v5: "5"}
	wordPattern  = regexp.MustCompile(`(?:[^\s"]|"(?:[^"\\]|\\.)*")+`)
	titlePattern = regexp.MustCompile(`^== (.+) \[.+\]$`)
)

func versionNamed(name string) int {
	for version, known := range versionNames {
		if name == known {
			return version
		}
	}
	return number(name)
}

type conversation struct {
	title    string
	versions []int
	carriers []carrier
	steps    []step
}

// carriersFor spares MQTT 3.1 the carriers that another version tries anyway.
func (c *conversation) carriersFor(version int) []carrier {
	if version == v31 && len(c.versions) > 1 && len(c.carriers) < len(allCarriers) {
		return c.carriers[:1]
	}
	return c.carriers
}

type step struct{ place, text string }

func readConversations(t *testing.T, path string) []*conversation {
	var all []*conversation
	common := conversation{versions: []int{v31, v311, v5}, carriers: usualCarriers}
	current := &common // What precedes the first title holds for all.
	for i, line := range strings.Split(string(must(os.ReadFile(path))), "\n") {
		place := fmt.Sprintf("%s:%d", path, i+1)
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "==":
			title := titlePattern.FindStringSubmatch(line)
			if title == nil {
				t.Fatalf("%s: the title does not name the clause that it checks", place)
			}
			current = &conversation{title[1], common.versions, common.carriers, slices.Clone(common.steps)}
			all = append(all, current)
		case words[0] == "everywhere":
			current.carriers = allCarriers
		case words[0] == "versions":
			current.versions = nil
			for _, name := range words[1:] {
				current.versions = append(current.versions, versionNamed(name))
			}
		default:
			current.steps = append(current.steps, step{place, line})
		}
	}
	return all
}

func TestConversations(t *testing.T) {
	t.Parallel()
	// They mostly wait, so more run at once than t.Parallel would allow.
	slots := make(chan struct{}, 32)
	var running sync.WaitGroup
	for _, path := range must(filepath.Glob("testdata/*.txt")) {
		for _, c := range readConversations(t, path) {
			for _, version := range c.versions {
				for _, over := range c.carriersFor(version) {
					name := fmt.Sprintf("%s/%s/%s/%s", strings.TrimSuffix(filepath.Base(path), ".txt"), c.title, versionNames[version], over.name)
					slots <- struct{}{}
					running.Go(func() {
						defer func() { <-slots }()
						t.Run(name, func(t *testing.T) { newGateway(t, over, version).playSteps(c.steps) })
					})
				}
			}
		}
	}
	running.Wait()
}

// play runs steps from within a Go test, one to a line.
func (g *gateway) play(format string, args ...any) {
	g.t.Helper()
	var steps []step
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		if line = strings.TrimSpace(line); line != "" {
			steps = append(steps, step{"step", line})
		}
	}
	g.playSteps(steps)
}

func (g *gateway) playSteps(steps []step) {
	g.t.Helper()
	defer func() {
		if problem := recover(); problem != nil {
			g.fatalf("a bad step, or a malformed packet from the broker: %v", problem)
		}
	}()
	for _, s := range steps {
		g.step = s.place + ": " + s.text
		g.do(wordPattern.FindAllString(s.text, -1))
	}
	g.step = ""
}

func (g *gateway) do(words []string) {
	g.t.Helper()
	switch verb, args := words[0], words[1:]; verb {
	case "v5:", "v3:":
		if (verb == "v5:") == (g.version == v5) {
			g.do(args)
		}
	case "set":
		g.set(args[0], args[1])
	case "users":
		g.setUsers(args)
	case "acl":
		if g.acl += strings.Join(args, " ") + "\n"; len(args) == 0 {
			g.acl = ""
		}
	case "reload":
		g.reload()
	case "shutdown":
		g.shutDown()
	case "restart":
		g.stop()
		g.start()
	case "crash":
		g.crash()
	case "wait":
		time.Sleep(must(time.ParseDuration(args[0])))
	case "alarm":
		g.eventually("the alarm", func() bool {
			return slices.ContainsFunc(g.broker.Alarms(), func(a edge.Alarm) bool {
				return a.Name == args[0] && strings.Contains(a.Message, strconv.Quote(literal(args[1])))
			})
		})
	case "logged":
		g.eventually("the log line", func() bool { return strings.Contains(g.log.String(), literal(args[0])) })
	default:
		g.client(verb).do(args[0], args[1:])
	}
}

func (c *client) do(verb string, args []string) {
	c.t.Helper()
	switch verb {
	case ">":
		if args[0] == "raw" {
			data, _ := assemble(args[1:], c.version)
			c.write(data)
		} else {
			c.send(parsePacket(args[0], args[1:]))
		}
	case "<":
		switch args[0] {
		case "nothing":
			c.expectNothing()
		case "closed":
			c.expectClosed()
		default:
			c.expect(parsePacket(args[0], args[1:]))
		}
	case "connects":
		c.connect(parsePacket("CONNECT", args), "0")
	case "starts":
		c.connect(persistent(parsePacket("CONNECT", args)), "0")
	case "resumes":
		c.connect(persistent(parsePacket("CONNECT", args)), "1")
	case "subscribes":
		c.subscribe(parsePacket("SUBSCRIBE", append([]string{"filter=" + args[0]}, args[1:]...)))
	case "publishes":
		c.publish(messages(args)[0])
	case "receives":
		c.receive(messages(args))
	case "leaves":
		c.send(parsePacket("DISCONNECT", args))
		c.expectClosed()
	case "vanishes":
		c.vanish()
	case "refused":
		c.expectRefusal(args[0])
	case "dropped":
		c.expectDrop(args[0])
	default:
		c.fatalf("unknown step %q", verb)
	}
}

// messages reads TOPIC PAYLOAD FIELDS, repeated with "and" between.
func messages(words []string) []packet {
	if i := slices.Index(words, "and"); i >= 0 {
		return append(messages(words[:i]), messages(words[i+1:])...)
	}
	return []packet{parsePacket("PUBLISH", append([]string{"topic=" + words[0], "payload=" + words[1]}, words[2:]...))}
}
