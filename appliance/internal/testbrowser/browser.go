// Package testbrowser drives a real headless Chromium for tests. A page fails its test on any console error, uncaught
// exception, breach of its content security policy, or request that leaves loopback.
package testbrowser

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"gantry/appliance/internal/testbroker"
	"gantry/internal/testenv"
)

var programs = []string{"chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"}

// shared is the one browser of a test binary, since starting one takes longer than most tests.
var shared struct {
	sync.Mutex
	browser context.Context
	stop    context.CancelFunc
}

func findProgram(t testing.TB) string {
	t.Helper()
	for _, name := range programs {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testenv.Missing(t, "the program chromium")
	return ""
}

func sharedBrowser(t testing.TB) context.Context {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.browser != nil {
		return shared.browser
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(findProgram(t)),
		chromedp.StartTimeout(testbroker.Patience),
		chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // it will not start as root otherwise
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		// Whatever a page or the browser asks for, nothing but loopback can be reached.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.*, EXCLUDE ::1"),
	)...)
	browser, _ := chromedp.NewContext(allocator) // stop ends it too
	if err := chromedp.Do(browser); err != nil {
		stop()
		t.Fatalf("starting the browser: %v", err)
	}
	shared.browser, shared.stop = browser, stop
	return browser
}

// Close ends the browser, if one was started, and removes its profile. TestMain calls it.
func Close() {
	shared.Lock()
	defer shared.Unlock()
	if shared.browser != nil {
		shared.stop()
		shared.browser = nil
	}
}
