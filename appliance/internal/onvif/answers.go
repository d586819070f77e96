package onvif

import (
	"cmp"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// maxSenders bounds the addresses remembered for one device.
const maxSenders = 16

// Printers and PCs speak WS-Discovery too, and some answer any probe. They must not be offered the login.
var cameraWords = regexp.MustCompile(`(?i)onvif|NetworkVideoTransmitter`)

// answers gathers the devices that answer probes. It is safe for concurrent use.
type answers struct {
	only netip.Addr // if valid, other senders are ignored

	mutex      sync.Mutex
	devices    []*answer
	overflowed bool
}

type answer struct {
	target
	endpoint string
	senders  []netip.Addr
}

func (a *answers) add(datagram []byte, sender netip.Addr, probeIDs []string) {
	if a.only.IsValid() && sender != a.only || sender.IsUnspecified() {
		return
	}
	reply, err := parse(datagram)
	if err != nil {
		return
	}
	related := strings.ToLower(reply.text("s:Header", "a:RelatesTo"))
	if related != "" && !slices.ContainsFunc(probeIDs, func(id string) bool { return strings.HasSuffix(related, strings.TrimPrefix(id, "urn:uuid:")) }) {
		return
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, match := range reply.all("s:Body", "d:ProbeMatches", "d:ProbeMatch") {
		if match.mentions(cameraWords) {
			a.addMatch(match, sender)
		}
	}
}

func (a *answers) addMatch(match *element, sender netip.Addr) {
	addresses := strings.Fields(match.text("d:XAddrs"))
	next := &answer{endpoint: strings.ToLower(match.text("a:EndpointReference", "a:Address")), senders: []netip.Addr{sender}}
	next.addServices(addresses, sender.String())
	place := hostPort(next.services[0])
	known := slices.IndexFunc(a.devices, func(d *answer) bool {
		return d.endpoint != "" && d.endpoint == next.endpoint ||
			slices.Contains(d.senders, sender) && slices.ContainsFunc(d.services, func(u *url.URL) bool { return hostPort(u) == place })
	})
	switch {
	case known >= 0:
		d := a.devices[known]
		d.addServices(addresses, sender.String())
		if !slices.Contains(d.senders, sender) && len(d.senders) < maxSenders {
			d.senders = append(d.senders, sender)
			// Some makers give a whole batch one identity.
			d.notes = append(d.notes, "the same identity answered from "+d.senders[0].String()+" and "+sender.String()+
				"; if they are two cameras, ask each by its address")
		}
	case len(a.devices) == maxDevices:
		a.overflowed = true
	default:
		next.scopes = splitScopes(match.text("d:Scopes"))
		a.devices = append(a.devices, next)
	}
}

func (a *answers) targets() []*target {
	slices.SortFunc(a.devices, func(x, y *answer) int {
		return cmp.Or(x.senders[0].Compare(y.senders[0]), cmp.Compare(x.services[0].Host, y.services[0].Host))
	})
	var targets []*target
	for _, d := range a.devices {
		targets = append(targets, &d.target)
	}
	return targets
}

// splitScopes rejoins a name whose spaces the device did not encode.
func splitScopes(list string) []string {
	const maxWords = 256
	var scopes []string
	words := strings.Fields(list)
	for _, word := range words[:min(len(words), maxWords)] {
		if len(scopes) > 0 && !strings.Contains(word, ":") {
			scopes[len(scopes)-1] += " " + word
		} else {
			scopes = append(scopes, word)
		}
	}
	return scopes
}

// scope returns the value of a kind of scope, such as name or hardware.
func scope(scopes []string, kind string) string {
	for _, s := range scopes {
		if value, ok := strings.CutPrefix(s, "onvif://www.onvif.org/"+kind+"/"); ok {
			if decoded, err := url.PathUnescape(value); err == nil {
				return decoded
			}
			return value
		}
	}
	return ""
}
