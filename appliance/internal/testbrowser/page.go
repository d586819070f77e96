package testbrowser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"gantry/appliance/internal/testbroker"
)

// Screen is a window's size in CSS pixels, and whether it is worked by finger.
type Screen struct {
	Width, Height int64
	Touch         bool
}

// The screens that the console is made for.
var (
	Desktop = Screen{Width: 1440, Height: 900}
	Tablet  = Screen{Width: 820, Height: 1180, Touch: true}
)

const pollInterval = 40 * time.Millisecond

// Page is a window with cookies and storage of its own. Selectors are CSS. A method that fails ends the test.
type Page struct {
	t      testing.TB
	tab    context.Context
	screen Screen
	faults faults
}

// New opens a blank Desktop page, which lasts as long as the test. Open it after the servers that it will visit, so that
// it closes before them and does not complain of their end.
func New(t testing.TB) *Page {
	t.Helper()
	tab, closeTab := chromedp.NewContext(sharedBrowser(t), chromedp.WithNewBrowserContext(), chromedp.WithNewWindow(true))
	t.Cleanup(closeTab)
	p := &Page{t: t, tab: tab}
	p.check(chromedp.Listen(tab, p.faults.note))
	t.Cleanup(p.finish)
	// Of several windows, only one would have the keyboard.
	call(p, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	p.Resize(Desktop)
	return p
}

func (p *Page) finish() {
	// The answer comes after all that the page has reported so far.
	text, _ := run(p, chromedp.Evaluate[string]("document.body.innerText"))
	for _, fault := range p.faults.unexpected() {
		p.t.Errorf("in the browser: %s", fault)
	}
	if p.t.Failed() {
		p.t.Logf("the page reads:\n%.4000s", text)
	}
}

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("browser: %v", err)
	}
}

func run[T any](p *Page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.tab, testbroker.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func call[P, R any](p *Page, command cdp.Command[P, R], params P) {
	p.t.Helper()
	p.Do(chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, command, params)
		return err
	}))
}

// Do runs what this package has no method for.
func (p *Page) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	_, err := run(p, chromedp.Steps(steps...))
	p.check(err)
}

// Open loads a page.
func (p *Page) Open(url string) {
	p.t.Helper()
	p.Do(chromedp.Navigate(url))
}

// Go changes the address after the #, as a link would.
func (p *Page) Go(fragment string) {
	p.t.Helper()
	Eval[string](p, "location.hash = "+Quote(fragment))
}

// Resize changes the screen.
func (p *Page) Resize(screen Screen) {
	p.t.Helper()
	var options []chromedp.EmulateViewportOption
	if screen.Touch {
		options = append(options, chromedp.EmulateTouch)
	}
	p.screen = screen
	p.Do(chromedp.EmulateViewport(screen.Width, screen.Height, options...))
}

// Quote makes a JavaScript string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text) // any string can be
	return string(quoted)
}

// Eval returns the value of a JavaScript expression, or of the promise that it gives.
func Eval[T any](p *Page, expression string) T {
	p.t.Helper()
	value, err := run(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	p.check(err)
	return value
}

// Await waits until a JavaScript expression is truthy.
func (p *Page) Await(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(testbroker.Patience); !Eval[bool](p, "!!("+expression+")"); time.Sleep(pollInterval) {
		if p.faults.fatal() || time.Now().After(deadline) {
			p.t.Fatalf("gave up waiting for %s", expression)
		}
	}
}

// shown is an expression for the first visible match that holds the text, as written and before any styling.
func shown(selector, text string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%s)].find((e) => e.checkVisibility({visibilityProperty: true}) && e.textContent.includes(%s))",
		Quote(selector), Quote(text))
}

// AwaitText waits until a match is visible and holds the text, which may be "".
func (p *Page) AwaitText(selector, text string) {
	p.t.Helper()
	p.Await(shown(selector, text))
}

// AwaitGone waits until no match is visible.
func (p *Page) AwaitGone(selector string) {
	p.t.Helper()
	p.Await("!" + shown(selector, ""))
}

// Text waits for a visible match, and returns what it reads.
func (p *Page) Text(selector string) string {
	p.t.Helper()
	p.AwaitText(selector, "")
	return Eval[string](p, shown(selector, "")+`?.innerText ?? ""`)
}

// Count is the number of matches now, visible or not.
func (p *Page) Count(selector string) int {
	p.t.Helper()
	return Eval[int](p, "document.querySelectorAll("+Quote(selector)+").length")
}

// Screenshot saves NAME-desktop.png and NAME-tablet.png, if GANTRY_TEST_SCREENSHOTS names a folder.
func (p *Page) Screenshot(name string) {
	p.t.Helper()
	folder := os.Getenv("GANTRY_TEST_SCREENSHOTS")
	if folder == "" {
		return
	}
	p.check(os.MkdirAll(folder, 0o755))
	before := p.screen
	for kind, screen := range map[string]Screen{"desktop": Desktop, "tablet": Tablet} {
		p.Resize(screen)
		Eval[float64](p, "new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
		picture, err := run(p, chromedp.CaptureScreenshot())
		p.check(err)
		p.check(os.WriteFile(filepath.Join(folder, name+"-"+kind+".png"), picture, 0o644))
	}
	p.Resize(before)
}
