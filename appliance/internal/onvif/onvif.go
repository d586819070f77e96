// Package onvif finds ONVIF cameras and asks them for their streams.
package onvif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	defaultWait    = 5 * time.Second
	defaultTimeout = 30 * time.Second
	requestTimeout = 10 * time.Second
	// totalTimeout bounds the questions to all devices together.
	totalTimeout  = 5 * time.Minute
	maxDevices    = 1024
	devicesAtOnce = 16
	resultVersion = 1
)

// Options says where to look. With no Addresses, Discover sends a multicast probe.
type Options struct {
	// Addresses are hosts, hosts with ports, or URLs of device services.
	Addresses []string
	// Interfaces to probe on. Empty means all that can multicast, but for loopback.
	Interfaces         []string
	Username, Password string
	// Wait is how long to listen for answers to a probe, and Timeout is what one device may take. Zero is the default.
	Wait, Timeout time.Duration
	// SkipVerify accepts any HTTPS certificate.
	SkipVerify bool
}

// Result holds no password, and all its text is printable. It is not escaped for HTML.
type Result struct {
	Version  int      `json:"version"`
	Devices  []Device `json:"devices"`
	Warnings []string `json:"warnings,omitempty"`
}

// Device is a camera, or a recorder or encoder with several. It has either Cameras or an Error.
type Device struct {
	Address      string `json:"address"`
	Name         string `json:"name,omitempty"`
	Manufacturer string `json:"manufacturer,omitempty"`
	Model        string `json:"model,omitempty"`
	Firmware     string `json:"firmware,omitempty"`
	Serial       string `json:"serial,omitempty"`
	// ClockOffsetSeconds is how far the device's clock is ahead of ours.
	ClockOffsetSeconds int64    `json:"clock_offset_seconds"`
	Cameras            []Camera `json:"cameras"`
	Notes              []string `json:"notes,omitempty"`
	Error              string   `json:"error,omitempty"`
	// NeedsLogin says that the Error is about a missing or refused login.
	NeedsLogin bool `json:"needs_login,omitempty"`

	host string
}

// Camera is one view of a device. Its Name is unique in the Result, and its first profile suits detection best.
type Camera struct {
	Name     string    `json:"name"`
	Title    string    `json:"title,omitempty"`
	Profiles []Profile `json:"profiles"`
}

// Profile is one stream of a view. What the device does not state is zero. It has either a URL or an Error.
type Profile struct {
	Token    string  `json:"token"`
	Name     string  `json:"name,omitempty"`
	Encoding string  `json:"encoding,omitempty"`
	Width    int     `json:"width,omitempty"`
	Height   int     `json:"height,omitempty"`
	FPS      float64 `json:"fps,omitempty"`
	URL      string  `json:"url,omitempty"`
	Error    string  `json:"error,omitempty"`

	source string
}

// Check reports what is wrong with the options, and contacts nothing.
func (o Options) Check() error {
	switch {
	case len(o.Addresses) > 0 && len(o.Interfaces) > 0:
		return errors.New("give addresses to ask or interfaces to search, not both")
	case len(o.Addresses) > maxDevices:
		return fmt.Errorf("%d addresses were given, and the limit is %d", len(o.Addresses), maxDevices)
	case o.Wait < 0 || o.Wait > time.Minute:
		return fmt.Errorf("the wait is %v; give one of up to 1m", o.Wait)
	case o.Timeout < 0 || o.Timeout > totalTimeout:
		return fmt.Errorf("the timeout is %v; give one of up to 5m", o.Timeout)
	case o.Password != "" && o.Username == "":
		return errors.New("a password needs a username")
	case !printable(o.Username):
		return errors.New("the username holds an invisible character; type it again")
	}
	_, err := namedTargets(o.Addresses)
	return err
}

// Discover returns the devices in the order given, or else by address. A device that fails does not fail the whole.
func Discover(ctx context.Context, o Options) (Result, error) {
	if err := o.Check(); err != nil {
		return Result{}, err
	}
	o.Wait, o.Timeout = cmp.Or(o.Wait, defaultWait), cmp.Or(o.Timeout, defaultTimeout)
	result := Result{Version: resultVersion}
	targets, err := namedTargets(o.Addresses)
	if len(o.Addresses) == 0 {
		targets, result.Warnings, err = search(ctx, o.Interfaces, o.Wait)
	}
	if err != nil {
		return Result{}, err
	}
	result.Devices = askAll(ctx, targets, o)
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	nameCameras(result.Devices)
	return result, nil
}

func askAll(ctx context.Context, targets []*target, o Options) []Device {
	ctx, cancel := context.WithTimeoutCause(ctx, totalTimeout,
		fmt.Errorf("the %v for all devices ran out; ask this one by its address", totalTimeout))
	defer cancel()
	devices := make([]Device, len(targets))
	var group errgroup.Group
	group.SetLimit(devicesAtOnce)
	for i, t := range targets {
		group.Go(func() error {
			devices[i] = ask(ctx, t, o)
			return nil
		})
	}
	_ = group.Wait() // each device holds its own error
	return devices
}

// nameCameras puts the host in every name, so that the output of separate runs can go into one file.
func nameCameras(devices []Device) {
	taken := map[string]bool{}
	for _, d := range devices {
		for i := range d.Cameras {
			base := cmp.Or(slug(d.Name), slug(d.Model), "camera") + "-" + cmp.Or(slug(d.host), "host")
			title := cmp.Or(d.Name, strings.TrimSpace(d.Manufacturer+" "+d.Model))
			if len(d.Cameras) > 1 {
				base, title = fmt.Sprintf("%s-ch%d", base, i+1), strings.TrimSpace(fmt.Sprintf("%s channel %d", title, i+1))
			}
			name := base
			for n := 2; taken[name]; n++ {
				name = fmt.Sprintf("%s-%d", base, n)
			}
			taken[name] = true
			d.Cameras[i].Name, d.Cameras[i].Title = name, title
		}
	}
}
