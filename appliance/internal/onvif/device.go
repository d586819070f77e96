package onvif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// A smaller difference between the clocks is not worth a note.
const notableClockOffset = time.Minute

// visit is the questions put to one device.
type visit struct {
	*client
	service *url.URL // the device service
	scopes  []string
	notes   []string
}

func ask(ctx context.Context, t *target, o Options) Device {
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("no complete answer in %v; check the address, or allow a longer --timeout", o.Timeout))
	defer cancel()
	v := &visit{client: newClient(o), service: t.services[0], scopes: t.scopes, notes: t.notes}
	defer v.transport.CloseIdleConnections()
	err := v.reach(ctx, t.services)
	if err != nil && t.portUnknown {
		if found := probeHost(ctx, v.service.Hostname(), min(o.Wait, 2*time.Second)); found != nil {
			v.scopes, err = found.scopes, v.reach(ctx, found.services)
		}
	}
	var profiles []Profile
	if err == nil {
		profiles, err = v.profiles(ctx)
	}
	var information *element
	if err == nil {
		information = v.identify(ctx)
	}
	return v.report(profiles, information, err)
}

// reach settles on the first service that answers as one, and reads its clock. It sends no login.
func (v *visit) reach(ctx context.Context, services []*url.URL) error {
	const operation = "tds:GetSystemDateAndTime"
	var firstErr error
	for _, service := range services {
		r, err := v.post(ctx, service, operation, "")
		if err == nil {
			var response *element
			if response, err = r.response(operation); err == nil || errors.Is(err, errFault) || r.refusesLogin() {
				v.service = service
				v.readClock(response.first("tds:SystemDateAndTime", "tt:UTCDateTime"))
				return nil
			}
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return firstErr
}

func (v *visit) readClock(utc *element) {
	number := func(part, name string) int {
		n, _ := strconv.Atoi(utc.text(part, name))
		return n
	}
	if year := number("tt:Date", "tt:Year"); year >= 1900 && year <= 2200 {
		v.clockStated = true
		v.setClock(time.Date(year, time.Month(number("tt:Date", "tt:Month")), number("tt:Date", "tt:Day"),
			number("tt:Time", "tt:Hour"), number("tt:Time", "tt:Minute"), number("tt:Time", "tt:Second"), 0, time.UTC))
	}
}

// identify comes last and may fail, because an account that can view streams need not be allowed to read settings.
func (v *visit) identify(ctx context.Context) *element {
	information, _ := v.call(ctx, v.service, "tds:GetDeviceInformation", "")
	if scope(v.scopes, "name") == "" {
		response, _ := v.call(ctx, v.service, "tds:GetScopes", "")
		for _, item := range response.all("tds:Scopes", "tt:ScopeItem") {
			v.scopes = append(v.scopes, item.text())
		}
	}
	return information
}

func (v *visit) note(text string) {
	const maxNotes = 20
	if len(v.notes) < maxNotes && !slices.Contains(v.notes, text) {
		v.notes = append(v.notes, text)
	}
}

// report is the one way from a device's text into a Result.
func (v *visit) report(profiles []Profile, information *element, err error) Device {
	shown := v.login.shown
	for i := range profiles {
		p := &profiles[i]
		p.Token, p.Name, p.Encoding, p.Error = shown(p.Token), shown(p.Name), shown(p.Encoding), shown(p.Error)
	}
	d := Device{
		Address: shown(v.service.String()), host: v.service.Hostname(), Name: shown(scope(v.scopes, "name")),
		Manufacturer: shown(information.text("tds:Manufacturer")), Model: shown(cmp.Or(information.text("tds:Model"), scope(v.scopes, "hardware"))),
		Firmware: shown(information.text("tds:FirmwareVersion")), Serial: shown(information.text("tds:SerialNumber")),
		ClockOffsetSeconds: int64(v.clockOffset.Round(time.Second) / time.Second), Cameras: v.cameras(profiles),
	}
	if v.clockOffset.Abs() >= notableClockOffset {
		v.note("its clock reads " + time.Now().Add(v.clockOffset).UTC().Format("2006-01-02 15:04 UTC") + ", which differs from this box's")
	}
	for _, note := range v.notes {
		d.Notes = append(d.Notes, shown(note))
	}
	if err != nil {
		d.Error, d.NeedsLogin = shown(err.Error()), errors.Is(err, errLogin)
	}
	return d
}
