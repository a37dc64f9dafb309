//go:build unix

package ui

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/schedd-project/schedd/integration/harness"
	"github.com/schedd-project/schedd/internal/testing/testrun"
)

const noBrowser = "the dashboard's browser tests are skipped: install Chromium, or name it in $CHROMIUM"

// findBrowser returns "" if there is none.
func findBrowser() string {
	if path := os.Getenv("CHROMIUM"); path != "" {
		return path
	}
	for _, name := range []string{
		"chromium", "chromium-browser", "google-chrome",
		"/Applications/Chromium.app/Contents/MacOS/Chromium", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// A page is the one tab of a browser that ends with the test. Such tests run one at a time, since a browser is heavy.
type page struct {
	tb  testing.TB
	ctx context.Context
}

// newPage fails the test if a script throws, or the page breaks its own security policy.
func newPage(tb testing.TB) *page {
	tb.Helper()
	browser := findBrowser()
	if browser == "" {
		tb.Skip(noBrowser)
	}
	testrun.SkipIfReduced(tb)
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(browser), chromedp.DisableGPU, chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-lcd-text", true), // no coloured fringes in the screenshot
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
	})
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	if err := chromedp.Do(ctx); err != nil {
		stopBrowser()
		tb.Fatalf("start %s: %v", browser, err)
	}
	console, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range console {
			if err != nil {
				return
			}
			// Requests are meant to fail while the cluster is away.
			if m.Type == chromedp.ConsoleException || m.Type == chromedp.ConsoleError && !strings.Contains(m.URL, "/api/") {
				tb.Errorf("the console says: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	}()
	tb.Cleanup(func() {
		closeTab()
		stopBrowser()
		<-done
	})
	p := &page{tb, ctx}
	p.do(chromedp.EmulateViewport(1440, 900))
	return p
}

// visit opens the dashboard of a new cluster of one member, which has the objects of a manifest.
func visit(t *testing.T, manifest string) (*page, schedctl) {
	t.Helper()
	p, ctl := newPage(t), schedctlFor(t, harness.StartCluster(t, 1))
	ctl.apply(manifest)
	p.do(chromedp.Navigate(ctl.ui().url))
	return p, ctl
}

func run[T any](p *page, action chromedp.Action[T]) T {
	p.tb.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		p.tb.Fatal(err)
	}
	return result
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.tb.Helper()
	run(p, chromedp.Steps(steps...))
}

func (p *page) press(keys ...string) {
	p.tb.Helper()
	p.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// search goes to the selector box by its shortcut, and types over what is there.
func (p *page) search(text string) {
	p.tb.Helper()
	p.do(chromedp.Blur(chromedp.ID("selector"))) // in the box, a slash is a slash
	// press would send the character even though the page has cancelled the key.
	slash := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}
	if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, slash); err != nil {
		p.tb.Fatal(err)
	}
	p.press(text)
}

// click waits for the first element that css selects, and clicks it.
func (p *page) click(css string) {
	p.tb.Helper()
	p.clickOn(css, "")
}

// clickOn clicks the first such element that has a text. It does so by script, since live
// updates would move the element between finding its place and pressing there.
func (p *page) clickOn(css, text string) {
	p.tb.Helper()
	p.await(fmt.Sprintf(`((e) => Boolean(e?.checkVisibility()) && (e.focus(), e.click(), true))([...document.querySelectorAll(%q)].find((e) => e.textContent.includes(%q)))`, css, text), "true")
}

// back goes back in history, which loads nothing.
func (p *page) back() {
	p.tb.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](`history.back()`))
}

func (p *page) setScheme(scheme string) {
	p.tb.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		p.tb.Fatal(err)
	}
}

// await waits until the value of a JavaScript expression contains each of the texts.
func (p *page) await(expression string, texts ...string) {
	p.tb.Helper()
	harness.Eventually(p.tb, expression, func() error {
		got := run(p, chromedp.Evaluate[string](`String(`+expression+`).replace(/\s+/g, ' ')`))
		for _, want := range texts {
			if !strings.Contains(got, want) {
				return fmt.Errorf("%q lacks %q", got, want)
			}
		}
		return nil
	})
}

// awaitText waits until the first element that css selects shows each of the texts. Meanwhile it
// takes up any offer to check again, which on a busy machine follows a call that was slow.
func (p *page) awaitText(css string, texts ...string) {
	p.tb.Helper()
	p.await(fmt.Sprintf(`((part) => {
		for (const offer of document.querySelectorAll('button.lag, #failure .verdict button')) {
			if (!(offer.taken > Date.now() - 1000)) offer.taken = (offer.click(), Date.now());
		}
		return part?.innerText;
	})(document.querySelector(%q))`, css), texts...)
}

// awaitNone waits until css selects nothing.
func (p *page) awaitNone(css string) {
	p.tb.Helper()
	p.await(fmt.Sprintf("document.querySelector(%q)?.outerHTML ?? 'there is none'", css), "there is none")
}

// awaitInSight waits until the top of the first element that css selects is in the window, and not covered.
func (p *page) awaitInSight(css string) {
	p.tb.Helper()
	p.await(fmt.Sprintf(`((e) => {
		const box = e?.getBoundingClientRect();
		return e?.contains(document.elementFromPoint(box.left + box.width / 2, box.top + Math.min(box.height / 2, 20)));
	})(document.querySelector(%q))`, css), "true")
}

// awaitTiles waits until css selects exactly these nodes, in this order.
func (p *page) awaitTiles(css string, names ...string) {
	p.tb.Helper()
	p.await(fmt.Sprintf("`[${[...document.querySelectorAll(%q)].map((tile) => tile.title.split(':')[0]).join(' ')}]`", css), fmt.Sprint(names))
}

// awaitFocus waits until focus is visibly on an element with this text in its id, title or content.
func (p *page) awaitFocus(text string) {
	p.tb.Helper()
	p.await(`((e) => e !== document.body && getComputedStyle(e).outlineStyle === 'solid' && (e.id || e.title || e.ariaLabel || e.innerText))(document.activeElement)`, text)
}
