package onvif

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const maxProfiles = 256

// dialect is what differs between the two media services.
type dialect struct {
	namespace, prefix string
	profilesArguments string
	streamSetup       string
	// The paths start at a profile, but for uri, which starts at the response.
	name, source, encoder, uri []string
}

// Media2 goes first, because the older service hides H.265 or calls it H.264.
var dialects = []dialect{
	{
		namespace: nsMedia2, prefix: "tr2:", profilesArguments: "<tr2:Type>All</tr2:Type>", streamSetup: "<tr2:Protocol>RTSP</tr2:Protocol>",
		name: []string{"tr2:Name"}, source: []string{"tr2:Configurations", "tr2:VideoSource"},
		encoder: []string{"tr2:Configurations", "tr2:VideoEncoder"}, uri: []string{"tr2:Uri"},
	},
	{
		namespace: nsMedia, prefix: "trt:",
		streamSetup: "<trt:StreamSetup><tt:Stream>RTP-Unicast</tt:Stream><tt:Transport><tt:Protocol>RTSP</tt:Protocol></tt:Transport></trt:StreamSetup>",
		name:        []string{"tt:Name"}, source: []string{"tt:VideoSourceConfiguration"},
		encoder: []string{"tt:VideoEncoderConfiguration"}, uri: []string{"trt:MediaUri", "tt:Uri"},
	},
}

// profiles returns those of the first media service that has a stream to play.
func (v *visit) profiles(ctx context.Context) ([]Profile, error) {
	places, err := v.mediaServices(ctx)
	if err != nil {
		return nil, err
	}
	for _, d := range dialects {
		var firstErr error
		for _, service := range places[d.namespace] {
			profiles, err := v.profilesAt(ctx, service, d)
			if err == nil || v.ended(ctx, err) {
				return profiles, err
			}
			if firstErr = cmp.Or(firstErr, err); errors.Is(err, errFault) || errors.Is(err, errNoStream) {
				firstErr = err
				break // the service is there, so another port would be no better
			}
		}
		err = cmp.Or(firstErr, err)
	}
	return nil, err
}

// ended says that no further question can succeed.
func (v *visit) ended(ctx context.Context, err error) bool {
	return errors.Is(err, errLogin) || err != nil && ctx.Err() != nil
}

// mediaServices returns the places to try for each namespace: at least one in all.
func (v *visit) mediaServices(ctx context.Context) (map[string][]*url.URL, error) {
	places := map[string][]*url.URL{}
	response, err := v.call(ctx, v.service, "tds:GetServices", "<tds:IncludeCapability>false</tds:IncludeCapability>")
	for _, service := range response.all("tds:Service") {
		places[service.text("tds:Namespace")] = placesOf(service.text("tds:XAddr"), v.service)
	}
	if !v.ended(ctx, err) && places[nsMedia] == nil && places[nsMedia2] == nil {
		// Devices from before ONVIF 2.0 have only this call, and some serve everything at one address.
		response, err = v.call(ctx, v.service, "tds:GetCapabilities", "<tds:Category>Media</tds:Category>")
		if places[nsMedia] = placesOf(response.text("tds:Capabilities", "tt:Media", "tt:XAddr"), v.service); places[nsMedia] == nil {
			places[nsMedia] = []*url.URL{v.service}
		}
	}
	if v.ended(ctx, err) {
		return nil, err
	}
	return places, nil
}

var errNoStream = errors.New("no stream to play")

func (v *visit) profilesAt(ctx context.Context, service *url.URL, d dialect) ([]Profile, error) {
	response, err := v.call(ctx, service, d.prefix+"GetProfiles", d.profilesArguments)
	if err != nil {
		return nil, err
	}
	profiles := d.read(response)
	if len(profiles) > maxProfiles {
		v.note(fmt.Sprintf("it has %d profiles, of which the first %d were read", len(profiles), maxProfiles))
		profiles = profiles[:maxProfiles]
	}
	if len(profiles) == 0 {
		return nil, fmt.Errorf("%w: the device has no video profile; make one in its settings", errNoStream)
	}
	var firstErr error
	for i := range profiles {
		p := &profiles[i]
		if p.URL, err = v.stream(ctx, service, d, p.Token); err != nil {
			p.Error, firstErr = err.Error(), cmp.Or(firstErr, err)
		}
	}
	switch {
	case slices.ContainsFunc(profiles, Profile.playable):
		return profiles, nil
	case firstErr != nil:
		return nil, fmt.Errorf("%w: %w", errNoStream, firstErr)
	}
	return nil, fmt.Errorf("%w: the device sends %s; set a profile to H.264, H.265 or JPEG", errNoStream, profiles[0].Encoding)
}

// read leaves out the profiles that are only for audio or metadata.
func (d dialect) read(response *element) []Profile {
	var video, undescribed []Profile
	for _, e := range response.all(d.prefix + "Profiles") {
		source, encoder := e.first(d.source...), e.first(d.encoder...)
		p := Profile{Token: e.token, Name: e.text(d.name...), source: source.text("tt:SourceToken"),
			Encoding: strings.ReplaceAll(strings.ToUpper(encoder.text("tt:Encoding")), ".", ""),
			Width:    int(quantity(encoder.text("tt:Resolution", "tt:Width"))), Height: int(quantity(encoder.text("tt:Resolution", "tt:Height"))),
			FPS: quantity(encoder.text("tt:RateControl", "tt:FrameRateLimit"))}
		if source == nil && encoder == nil {
			undescribed = append(undescribed, p)
		} else {
			video = append(video, p)
		}
	}
	if len(video) == 0 {
		return undescribed
	}
	return video
}

// quantity returns a size or a rate, or 0 for what cannot be one.
func quantity(text string) float64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 && n < 1<<15 {
		return n
	}
	return 0
}

func (v *visit) stream(ctx context.Context, service *url.URL, d dialect, token string) (string, error) {
	response, err := v.call(ctx, service, d.prefix+"GetStreamUri",
		d.streamSetup+"<"+d.prefix+"ProfileToken>"+escape(token)+"</"+d.prefix+"ProfileToken>")
	if err != nil {
		return "", err
	}
	host := v.service.Hostname()
	stream, named, err := streamURL(response.text(d.uri...), host, v.login.account)
	if err == nil && !strings.EqualFold(named, host) {
		v.note(fmt.Sprintf("it gives its streams' host as %q, which was replaced by %s; behind a port forward, check the port too", named, host))
	}
	if strings.Contains(stream, masked) {
		v.note("it puts a password in its streams' addresses; type that in place of " + masked)
	}
	return stream, err
}
