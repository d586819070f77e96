package e2e

import (
	"strings"
	"syscall"
	"testing"

	"gantry/appliance/internal/testbroker"
	"gantry/appliance/internal/testbrowser"
)

// consoleSite is a running box with the seeded model and a broker, for a browser to visit.
type consoleSite struct {
	*site
	box    appliance
	broker *testbroker.Broker
	client *testbroker.Subscriber
}

// startConsole takes more of the config, or "", and the entries of its cameras, such as walkerCamera gives.
func startConsole(t *testing.T, settings string, cameras ...string) *consoleSite {
	t.Helper()
	c := &consoleSite{site: newSite(t, seededModel(t)), broker: testbroker.Start(t, testbroker.Options{})}
	c.client = c.broker.Subscribe()
	c.write(settings, cameras)
	c.box = c.run()
	return c
}

func (c *consoleSite) write(settings string, cameras []string) {
	c.t.Helper()
	list := " []"
	if len(cameras) > 0 {
		list = "\n  - " + strings.Join(cameras, "\n  - ")
	}
	c.configure("mqtt: {url: 'tcp://%s'}\n%s\ncameras:%s\n", c.broker.Address, settings, list)
}

// reload replaces what startConsole was given. It does not wait for the outcome.
func (c *consoleSite) reload(settings string, cameras ...string) {
	c.t.Helper()
	c.write(settings, cameras)
	c.box.signal(syscall.SIGHUP)
}

// visit opens the console in a new page, at a fragment such as "#/events".
func (a appliance) visit(fragment string) *testbrowser.Page {
	a.t.Helper()
	page := testbrowser.New(a.t)
	page.Open("http://" + a.address("http") + "/" + fragment)
	return page
}

// withTokens gives the settings of a box that asks for a login, and a token for each role.
func withTokens(t *testing.T) (settings, viewer, administrator string) {
	t.Helper()
	viewer, viewerLine := makeToken(t, "shift", "view")
	administrator, administratorLine := makeToken(t, "installer", "administer")
	return "server:\n  http: 127.0.0.1:0\n  grpc: 127.0.0.1:0\n  metrics: 127.0.0.1:0\n  tokens:\n" + viewerLine + administratorLine, viewer, administrator
}

func logIn(page *testbrowser.Page, token string) {
	page.Type("input[name=token]", token)
	page.Press(testbrowser.Enter)
	page.AwaitText("#user", "Log out")
}
