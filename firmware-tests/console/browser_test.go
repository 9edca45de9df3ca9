package console

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/limpet-mqtt/limpet/firmware-tests/internal/rig"
)

// browser is a window with its own cookies. It works the page by keyboard, and
// finds things by the names that a user sees or hears.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	expected []string // parts of console errors that the test provokes
}

func newBrowser(t *testing.T) *browser {
	ctx, stop := chromedp.NewContext(chromium.start(t), chromedp.WithNewBrowserContext())
	b := &browser{t: t, ctx: ctx}

	var watching sync.WaitGroup
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.judge(message)
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := evaluate[string](b, "document.body.innerText")
			t.Logf("the page says:\n%s", text)
		}
		stop()
		watching.Wait()
	})
	return b
}

// judge fails the test on an exception, a failed request or a breach of the content security policy.
func (b *browser) judge(message chromedp.ConsoleMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	provoked := slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(message.Text, part) })
	if message.IsException() || message.Type == chromedp.ConsoleError && !provoked {
		b.t.Errorf("in the browser's console: %s (%s)", message.Text, message.URL)
	}
}

// expectStatus lets requests fail with these HTTP statuses from now on.
func (b *browser) expectStatus(statuses ...int) {
	for _, status := range statuses {
		b.expectError(fmt.Sprintf("status of %d", status))
	}
}

func (b *browser) expectError(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, part)
}

func run[T any](b *browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := run(b, chromedp.Steps(steps...))
	rig.Check(b.t, err)
}

// evaluate runs a JavaScript expression in which each %s is an argument, as a literal.
func evaluate[T any](b *browser, script string, args ...string) (T, error) {
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg) // A string cannot fail.
	}
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(script, literals...)))
}

// await waits until an expression is true.
func (b *browser) await(description, script string, args ...string) {
	b.t.Helper()
	rig.Eventually(b.t, description, func() bool {
		holds, err := evaluate[bool](b, "Boolean("+script+")", args...)
		return err == nil && holds // It fails while a page is loading.
	})
}

// check is await for what must hold already.
func (b *browser) check(description, script string, args ...string) {
	b.t.Helper()
	if holds, err := evaluate[bool](b, "Boolean("+script+")", args...); !holds {
		b.t.Errorf("expected %s (error: %v)", description, err)
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	_, err := evaluate[string](b, "location.href = %s", url)
	rig.Check(b.t, err)
}

const shownText = `document.body.innerText.replace(/\s+/g, " ")`

// see waits until the page shows each text. Any white space counts as one space.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("the page to show %q", text), shownText+".includes(%s)", text)
	}
}

func (b *browser) seeNo(text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q to leave the page", text), "!"+shownText+".includes(%s)", text)
}

// control finds a link, button or field by its name, within the dialog if one is
// open. A name is a label, the whole text, or the text before a hint or a count.
const control = `[...(document.querySelector("dialog") ?? document).querySelectorAll("a, button, input, select, textarea")]
	.find((e) => (e.ariaLabel ? [e.ariaLabel] : [e.textContent,
		document.createTreeWalker(e.labels?.[0] ?? e, NodeFilter.SHOW_TEXT, (n) => n.data ? NodeFilter.FILTER_ACCEPT : NodeFilter.FILTER_SKIP).nextNode()?.data,
	]).includes(%[1]s))`

func (b *browser) focus(name string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q to take the focus", name),
		"((e) => e && !e.ariaDisabled && (e.focus(), e === document.activeElement))("+control+")", name)
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// press follows a link or presses a button, once it is enabled.
func (b *browser) press(name string) {
	b.t.Helper()
	b.focus(name)
	b.keys(kb.Enter)
}

// confirm presses a dialog's button, and waits for the dialog to close.
func (b *browser) confirm(name string) {
	b.t.Helper()
	b.await("a dialog", `document.querySelector("dialog[open]")`)
	b.press(name)
	b.await("the dialog to close", `!document.querySelector("dialog")`)
}

// fill types over a field's text, or picks the choice that starts with text.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.focus(name)
	b.check("a field", "document.activeElement.select?.() ?? true")
	b.keys(text)
}

func (b *browser) tick(name string) {
	b.t.Helper()
	b.focus(name)
	b.keys(" ")
}

// seeDisabled waits for a button that does nothing, and says why.
func (b *browser) seeDisabled(name, why string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%q to be disabled with %q", name, why),
		"((e) => e?.ariaDisabled && e.title.includes(%[2]s))("+control+")", name, why)
}
