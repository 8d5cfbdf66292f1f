// Package browser drives headless Chromium for tests.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// Tab is a tab of headless Chromium. An uncaught exception or a breach of the page's policy fails the test.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Open starts a browser that ends with the test.
func Open(t *testing.T) Tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testkit.Program(t, "chromium")), chromedp.WSURLReadTimeout(2*testkit.Patience), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(quit)
	return openTab(allocator, t)
}

// Window opens another tab of the same browser, in a window of its own so that both are visible.
func (b Tab) Window(t *testing.T) Tab { return openTab(b.ctx, t, chromedp.WithNewWindow(true)) }

func openTab(parent context.Context, t *testing.T, options ...chromedp.ContextOption) Tab {
	ctx, closeTab := chromedp.NewContext(parent, options...)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); listening.Wait() })
	feedkit.Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(desktop, height)))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				t.Errorf("the page says: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	})
	return Tab{t, ctx}
}

// In returns the same tab for a subtest.
func (b Tab) In(t *testing.T) Tab { return Tab{t, b.ctx} }

// Do runs steps, and fails the test if one fails.
func (b Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*testkit.Patience)
	defer cancel()
	feedkit.Must(b.t, chromedp.Do(ctx, steps...))
}

// Until waits for an expression to be true. In it, find(selector, text) is the first such element with that text.
func (b Tab) Until(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	const find = `const find = (selector, text = "") => [...document.querySelectorAll(selector)].find((e) => e.innerText?.includes(text) ?? true);`
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		met, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("{"+find+"Boolean("+expression+")}"))
		if met {
			return
		} else if time.Since(began) > testkit.Patience {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("never true: %s (%v); the page has:\n%.3000s", expression, err, text)
		}
	}
}

// See waits for an element that holds all of the texts.
func (b Tab) See(selector string, texts ...string) {
	b.t.Helper()
	b.Until("[...document.querySelectorAll(%q)].some((e) => [%s].every((text) => e.innerText.includes(text)))", selector, quoteAll(texts))
}

func quoteAll(texts []string) string {
	var b strings.Builder
	for _, text := range texts {
		quoted, _ := json.Marshal(text) // text always has a JSON form
		fmt.Fprintf(&b, "%s,", quoted)
	}
	return b.String()
}

// Focus waits for an element with that text, and gives it the keyboard.
func (b Tab) Focus(selector, text string) {
	b.t.Helper()
	b.Until("((e) => e && (e.focus(), e.select?.(), document.activeElement === e))(find(%q, %q))", selector, text)
}

// Press activates a link or a button by keyboard.
func (b Tab) Press(selector, text string) {
	b.t.Helper()
	b.Focus(selector, text)
	b.Do(chromedp.KeyEvent("\r"))
}

// Enter types into a field, and presses Enter.
func (b Tab) Enter(name, text string) {
	b.t.Helper()
	b.Focus("input[name="+name+"]", "")
	b.Do(chromedp.KeyEvent(text + "\r"))
}

// Back goes back within the page.
func (b Tab) Back() {
	b.t.Helper()
	b.Until("(history.back(), true)")
}

// Copy selects the first element that matches, and copies it to the browser's clipboard.
func (b Tab) Copy(selector string) {
	b.t.Helper()
	b.Until("((e) => e && (document.activeElement.blur(), getSelection().selectAllChildren(e), true))(find(%q))", selector)
	b.edit("copy")
}

// Paste puts the clipboard into a field, and presses Enter.
func (b Tab) Paste(name string) {
	b.t.Helper()
	b.Focus("input[name="+name+"]", "")
	b.edit("paste")
	b.Do(chromedp.KeyEvent("\r"))
}

func (b Tab) edit(command string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{command}})
	feedkit.Must(b.t, err)
}
