package testbrowser

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
)

const uncaught = "uncaught: "

// faults is what went wrong in one page.
type faults struct {
	mu             sync.Mutex
	seen, expected []string
}

// ExpectStatus lets the page get answers with this HTTP status, which the browser logs as errors.
func (p *Page) ExpectStatus(code int) {
	p.ExpectError(fmt.Sprintf("with a status of %d ", code))
	if code == http.StatusUnauthorized {
		p.ExpectError("HTTP Authentication failed") // the same, for a WebSocket
	}
}

// ExpectOutage lets the page find its server gone, or starting.
func (p *Page) ExpectOutage() {
	p.ExpectStatus(http.StatusServiceUnavailable)
	p.ExpectError("net::ERR_")
	p.ExpectError("WebSocket connection to")
}

// ExpectError lets the page have errors that hold the text.
func (p *Page) ExpectError(text string) {
	p.faults.mu.Lock()
	defer p.faults.mu.Unlock()
	p.faults.expected = append(p.faults.expected, text)
}

func (f *faults) note(event any) {
	fault := describe(event)
	f.mu.Lock()
	defer f.mu.Unlock()
	if fault != "" && !slices.Contains(f.seen, fault) {
		f.seen = append(f.seen, fault)
	}
}

func (f *faults) unexpected() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.seen), func(fault string) bool {
		return slices.ContainsFunc(f.expected, func(text string) bool { return strings.Contains(fault, text) })
	})
}

// fatal reports whether the page's script has broken, which makes waiting for it pointless.
func (f *faults) fatal() bool {
	return slices.ContainsFunc(f.unexpected(), func(fault string) bool { return strings.HasPrefix(fault, uncaught) })
}

// describe returns "" for an event that is no fault.
func describe(event any) string {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		text := uncaught + e.ExceptionDetails.Text
		if thrown := e.ExceptionDetails.Exception; thrown != nil {
			text += " " + string(thrown.Value) + thrown.Description
		}
		return fmt.Sprintf("%s (%s:%d)", text, e.ExceptionDetails.URL, e.ExceptionDetails.LineNumber+1)
	case *runtime.EventConsoleAPICalled:
		if e.Type == "error" || e.Type == "assert" {
			text := "console.error:"
			for _, arg := range e.Args {
				text += " " + string(arg.Value) + arg.Description
			}
			return text
		}
	case *log.EventEntryAdded: // failed requests and breaches of the policy come this way
		if e.Entry.Level == "error" {
			return e.Entry.Text + " " + e.Entry.URL
		}
	case *network.EventRequestWillBeSent:
		return offLoopback(e.Request.URL)
	case *network.EventWebSocketCreated:
		return offLoopback(e.URL)
	}
	return ""
}

func offLoopback(address string) string {
	u, err := url.Parse(address)
	if err == nil && (u.Host == "" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
		return ""
	}
	return "a request off loopback: " + address
}
