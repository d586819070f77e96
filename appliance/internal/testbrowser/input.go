package testbrowser

import (
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// Keys for Press.
const (
	Tab    = kb.Tab
	Enter  = kb.Enter
	Escape = kb.Escape
	Delete = kb.Delete
	Left   = kb.ArrowLeft
	Right  = kb.ArrowRight
	Up     = kb.ArrowUp
	Down   = kb.ArrowDown
)

// Point is a place on an element, in fractions of its size from the top left.
type Point [2]float64

const mostTabs = 200

// locate scrolls to the element once it can be used, and returns where the points are in the window.
func (p *Page) locate(selector, text string, points ...Point) (placed []Point) {
	p.t.Helper()
	var box []float64
	for box == nil { // the page may replace the element at any time
		p.Await(shown(selector, text) + `?.matches(":not(:disabled)")`)
		box = Eval[struct{ Box []float64 }](p, `((e) => {
			e?.scrollIntoView({block: "center"});
			const r = e?.getBoundingClientRect();
			return {Box: r && [r.x, r.y, r.width, r.height]};
		})(`+shown(selector, text)+")").Box
	}
	for _, point := range points {
		placed = append(placed, Point{box[0] + point[0]*box[2], box[1] + point[1]*box[3]})
	}
	return placed
}

// Click clicks the middle of the first visible match that holds the text, which may be "".
func (p *Page) Click(selector, text string) {
	p.t.Helper()
	p.mouse(p.locate(selector, text, Point{0.5, 0.5}))
}

// Drag presses the mouse's button at the first point and lets go at the last. One point makes a click.
func (p *Page) Drag(selector string, points ...Point) {
	p.t.Helper()
	p.mouse(p.locate(selector, "", points...))
}

func (p *Page) mouse(path []Point) {
	p.t.Helper()
	send := func(kind input.DispatchMouseEventType, at Point, button input.MouseButton, held int64) {
		event := input.DispatchMouseEventParams{Type: kind, X: at[0], Y: at[1], Button: button, Buttons: held}
		if kind != input.DispatchMouseEventTypeMouseMoved {
			event.ClickCount = 1
		}
		call(p, input.DispatchMouseEvent, event)
	}
	send(input.DispatchMouseEventTypeMouseMoved, path[0], input.MouseButtonNone, 0)
	send(input.DispatchMouseEventTypeMousePressed, path[0], input.MouseButtonLeft, 1)
	for _, at := range moves(path) {
		send(input.DispatchMouseEventTypeMouseMoved, at, input.MouseButtonLeft, 1)
	}
	send(input.DispatchMouseEventTypeMouseReleased, path[len(path)-1], input.MouseButtonLeft, 0)
}

// Touch is Drag with a finger, for a Tablet. One point makes a tap.
func (p *Page) Touch(selector string, points ...Point) {
	p.t.Helper()
	send := func(kind input.DispatchTouchEventType, fingers ...*input.TouchPoint) {
		call(p, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: kind, TouchPoints: fingers})
	}
	path := p.locate(selector, "", points...)
	send(input.DispatchTouchEventTypeTouchStart, &input.TouchPoint{X: path[0][0], Y: path[0][1]})
	for _, at := range moves(path) {
		send(input.DispatchTouchEventTypeTouchMove, &input.TouchPoint{X: at[0], Y: at[1]})
	}
	send(input.DispatchTouchEventTypeTouchEnd)
}

// moves goes along the path in half steps, as a hand never jumps.
func moves(path []Point) (steps []Point) {
	for i, to := range path[1:] {
		steps = append(steps, Point{(path[i][0] + to[0]) / 2, (path[i][1] + to[1]) / 2}, to)
	}
	return steps
}

// Type replaces what a field holds, and leaves the focus in it.
func (p *Page) Type(selector, text string) {
	p.t.Helper()
	p.Await("((e) => e && (e.focus(), e.select(), document.activeElement === e))(" + shown(selector, "") + ")")
	if text == "" {
		p.Press(Delete)
		return
	}
	call(p, input.InsertText, input.InsertTextParams{Text: text})
}

// Press presses each key in turn, wherever the focus is. Any modifiers are held down meanwhile.
func (p *Page) Press(keys string, modifiers ...kb.Modifier) {
	p.t.Helper()
	p.Do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

// TabTo presses Tab until the focus is on a match that holds the text, which may be "".
func (p *Page) TabTo(selector, text string) {
	p.t.Helper()
	p.AwaitText(selector, text)
	for range mostTabs {
		if p.Focused(selector, text) {
			return
		}
		p.Press(Tab)
	}
	p.t.Fatalf("the Tab key does not reach %s %q", selector, text)
}

// Focused reports whether the focus is on a match that holds the text.
func (p *Page) Focused(selector, text string) bool {
	p.t.Helper()
	return Eval[bool](p, "document.activeElement.matches("+Quote(selector)+") && document.activeElement.textContent.includes("+Quote(text)+")")
}

// Upload chooses files in a file input, which may be hidden.
func (p *Page) Upload(selector string, paths ...string) {
	p.t.Helper()
	p.Do(chromedp.SetUploadFiles(chromedp.CSS(selector), paths, chromedp.NodeReady))
}
