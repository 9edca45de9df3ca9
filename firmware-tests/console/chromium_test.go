package console

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// chromium serves all the tests, because starting it takes longer than most of them do.
var chromium sharedChromium

type sharedChromium struct {
	once sync.Once
	ctx  context.Context
	err  error
	stop func()
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

// start returns the context from which windows are made.
func (c *sharedChromium) start(t *testing.T) context.Context {
	path := rig.Program(t, "chromium")
	c.once.Do(func() { c.err = c.launch(path) })
	rig.Check(t, c.err)
	return c.ctx
}

// launch names no profile, so chromedp makes a fresh one and removes it afterwards.
func (c *sharedChromium) launch(path string) error {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path),
		chromedp.WindowSize(desktop.width, desktop.height),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// Each window would start renderers for its toolbar and its address bar, and one to spare.
		chromedp.Flag("disable-features", "InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"+
			"PreloadTopChromeWebUI,SpareRendererForSitePerProcess"),
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "hide-scrollbars",
		"disable-background-networking", "disable-component-update", "disable-sync", "disable-extensions",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	c.ctx, _ = chromedp.NewContext(allocator) // It ends with the allocator.
	c.stop = stop
	if err := chromedp.Do(c.ctx); err != nil {
		return fmt.Errorf("starting %s: %w", path, err)
	}
	return nil
}
