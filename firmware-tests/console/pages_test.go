package console

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/limpet-mqtt/limpet/edge/admin/console"
	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

var (
	screenshotDir = flag.String("screenshots", "", "save pictures of the pages in this `directory`")
	chartTime     = flag.Duration("chart-time", 2*time.Minute, "how long the charts fill before the pictures are taken")
)

type screen struct {
	name          string
	width, height int
}

var (
	desktop = screen{"desktop", 1360, 850}
	phone   = screen{"phone", 360, 740}
)

func TestEveryPageFitsTheScreen(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	if *screenshotDir != "" {
		time.Sleep(*chartTime)
	}
	p.tour("overview", "", "Bridge cloud is down", "Message rates", "historian")
	p.capture("readme", desktop)
	p.tour("sessions", "sessions", "valve-3")
	p.tour("session", "session?id=historian", "plant/#")
	p.tourDialog("subscription", "Edit plant/#", "Retain Handling")
	p.tourDialog("remove", "Remove", "cannot be undone")
	p.tour("bridges", "bridges", "Review them")
	p.tour("dead-letters", "dead-letters?bridge=office", "reports/shift/late")
	p.tourDialog("message", "View the message on reports/shift/late", "{}]}") // its end, past the first KiB
	p.tour("retained", "topics", "firmware/checksum")
	p.tourDialog("publish", "Publish…", "Payload")
	p.tour("live", "live?filter=plant/%23", "plant/chiller/")
	p.addFaults()
	p.tour("serial", "serial", "gps Offline", "Modbus unit", `"wind":3.4`)
	p.tour("faults", "", "Serial port gps is offline", "Message rates")
}

func TestEveryPageSaysWhenItIsEmpty(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.expectStatus(401, 404)
	s.tour("login", "", "limpet login")
	s.logIn()
	s.tour("empty-overview", "", "All is quiet", "Every queue is empty.")
	s.tour("empty-sessions", "sessions", "No sessions yet")
	s.tourDialog("prune", "Prune…", "No session has been offline")
	s.tour("empty-session", "session?id=nobody", "There is no such session")
	s.tour("empty-bridges", "bridges", "No bridges")
	s.tour("empty-dead-letters", "dead-letters?bridge=none", "This could not be loaded")
	s.tour("empty-serial", "serial", "No serial ports")
	s.tour("empty-retained", "topics", "Nothing is retained")
	s.tour("empty-live", "live", "Waiting for messages")
	s.tour("unknown", "nowhere", "No such page")
}

func TestAChosenThemeLasts(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.do(chromedp.Click(chromedp.CSS("div.menu button")))
	s.press("Theme: light")
	s.do(chromedp.Reload())
	s.see("Theme: dark")
	s.check("the dark theme", `getComputedStyle(document.body).colorScheme === "dark"`)
}

func TestTheConsoleStaysSmall(t *testing.T) {
	t.Parallel()
	const bytesMax = 150_000
	total := 0
	rig.Check(t, fs.WalkDir(console.Files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := console.Files.ReadFile(path)
		total += len(content)
		return err
	}))
	if total >= bytesMax {
		t.Errorf("the console has %d bytes; it must stay under %d", total, bytesMax)
	}
}

func (s *site) tour(name, page string, texts ...string) {
	s.t.Helper()
	s.visit(page)
	s.see(texts...)
	s.inspect(name)
}

func (s *site) tourDialog(name, button, text string) {
	s.t.Helper()
	s.press(button)
	s.see(text)
	s.inspect(name)
	s.check("the dialog to close", `document.querySelector("dialog").close() ?? true`)
	s.await("the dialog to go", `!document.querySelector("dialog")`)
}

// inspect checks what is shown at both widths.
func (b *browser) inspect(name string) {
	b.t.Helper()
	b.check(name+" to have no value that failed to format", `!/undefined|NaN|Infinity|\[object/.test(document.body.innerText)`)
	for _, screen := range []screen{phone, desktop} {
		b.do(chromedp.EmulateViewport(int64(screen.width), int64(screen.height)))
		b.check(fmt.Sprintf("%s to need no sideways scrolling on a %s", name, screen.name),
			`[...document.querySelectorAll("html, .table, dialog")].every((e) => e.scrollWidth <= e.clientWidth)`)
		b.screenshot(name + "-" + screen.name)
	}
}

// screenshot captures the whole page, or the whole window if a dialog is open.
func (b *browser) screenshot(name string) {
	size, err := evaluate[[2]int](b, `[innerWidth, document.querySelector("dialog") ? innerHeight : document.documentElement.scrollHeight]`)
	rig.Check(b.t, err)
	b.capture(name, screen{width: size[0], height: size[1]})
}

// capture saves the top of the page in both themes, if pictures were asked for.
func (b *browser) capture(name string, size screen) {
	if *screenshotDir == "" {
		return
	}
	b.do(chromedp.EmulateViewport(int64(size.width), int64(size.height)))
	for _, theme := range []string{"dark", "light"} {
		scheme := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: scheme})
		rig.Check(b.t, err)
		picture, err := run(b, chromedp.CaptureScreenshot())
		rig.Check(b.t, err)
		rig.Check(b.t, os.WriteFile(filepath.Join(*screenshotDir, name+"-"+theme+".png"), picture, 0o644))
	}
}
