package finder

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/onvif"
)

const (
	deviceTimeout = 15 * time.Second
	// searchTimeout ends before the HTTP server would cut the answer off.
	searchTimeout = 100 * time.Second
)

type discoverRequest struct {
	// Search probes the box's own networks, which must never happen for want of an Address.
	Search   bool   `json:"search"`
	Address  string `json:"address"`
	Username string `json:"username"`
	Password string `json:"password"`
}

type discovery struct {
	Cameras  []foundCamera `json:"cameras"`
	Warnings []string      `json:"warnings,omitempty"`
}

// foundCamera is one view of a device, with its best stream first, or a device with a problem and no streams.
type foundCamera struct {
	Name    string `json:"name"`
	Title   string `json:"title"`
	Address string `json:"address"`
	Maker   string `json:"maker"`
	Model   string `json:"model"`
	finding
	Notes   []string `json:"notes,omitempty"`
	Streams []stream `json:"streams"`
}

type stream struct {
	URL    string  `json:"url"`
	Codec  string  `json:"codec,omitempty"`
	Width  int     `json:"width,omitempty"`
	Height int     `json:"height,omitempty"`
	FPS    float64 `json:"fps,omitempty"`
}

const turnONVIFOn = "Switch ONVIF on in the camera, and check its port: often 80, 8000, 8899 or 2020. Or type the stream's address from the manual."

// deviceSymptoms reword what is meant for a command line, or may quote a server that is no camera.
var deviceSymptoms = []symptom{
	when(`^login needed`, "login_needed", "The camera wants a login.", "Give the username and password of its ONVIF account, and ask again."),
	when(`^login refused.*asks for Basic`, "login_refused", "The camera does not accept this login.", "Check the username and password, and set the camera's ONVIF login to Digest."),
	when(`^login `, "login_refused", "The camera does not accept this username and password.",
		"Check both before you ask again, as failures can lock the account. Many cameras keep ONVIF accounts apart from those of their web page."),
	when(`^no stream to play`, "no_stream", "The camera offers no stream that the box can read.", "In the camera, switch RTSP on and set a profile to H.264, H.265 or JPEG."),
	when(`^this is the RTSP port`, "wrong_protocol", "This is the camera's RTSP port.", "Give the address without a port, or with the ONVIF port: often 80, 8000, 8899 or 2020."),
	when(`^x509: `, "untrusted_certificate", "The camera's certificate is not trusted.", "Ask it over http:// instead."),
	when(`^dial tcp: lookup`, "unknown_host", "The box cannot find a host of that name.", "Check the spelling, or use the camera's IP address."),
	when(`^dial tcp .*connection refused`, "refused", "The device is there, but refuses connections on this port.", turnONVIFOn),
	when(`^(?:dial tcp |no (?:complete )?answer in)`, "no_answer", "Nothing answers at that address in time.", checkWire),
}

func (f *Finder) serveDiscover(w http.ResponseWriter, r *http.Request) {
	var request discoverRequest
	if !reply.Decode(w, r, &request) {
		return
	}
	options := onvif.Options{Username: request.Username, Password: request.Password, Timeout: deviceTimeout}
	if !request.Search || request.Address != "" {
		options.Addresses = []string{request.Address}
	}
	if err := options.Check(); err != nil {
		reply.Error(w, http.StatusBadRequest, strings.Replace(err.Error(), "address 1: ", "this address cannot be asked: ", 1))
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), searchTimeout)
	defer cancel()
	switch result, err := f.search(ctx, options); {
	case errors.Is(err, context.DeadlineExceeded):
		reply.Error(w, http.StatusGatewayTimeout, "too many devices are slow to answer; ask the camera by its address, or use `gantry discover`")
	case err != nil:
		reply.Error(w, http.StatusServiceUnavailable, err.Error())
	default:
		answer := discovery{Cameras: []foundCamera{}, Warnings: result.Warnings}
		for _, device := range result.Devices {
			answer.Cameras = append(answer.Cameras, f.camerasOf(device)...)
		}
		reply.JSON(w, http.StatusOK, answer)
	}
}

func (f *Finder) camerasOf(device onvif.Device) (cameras []foundCamera) {
	found := foundCamera{Title: device.Name, Address: device.Address, Maker: device.Manufacturer, Model: device.Model, Notes: device.Notes, Streams: []stream{}}
	if len(device.Cameras) == 0 {
		f.Log.Info("device gave no stream", "address", device.Address, "err", device.Error)
		var known bool
		if found.finding, known = match(deviceSymptoms, cmp.Or(device.Error, "no stream to play")); !known {
			found.finding = finding{Code: "not_onvif", Problem: "The device does not answer as an ONVIF camera.", Advice: turnONVIFOn}
		}
		return []foundCamera{found}
	}
	for _, camera := range device.Cameras {
		found.Name, found.Title, found.Streams = camera.Name, camera.Title, nil
		for _, p := range camera.Profiles {
			if p.URL != "" {
				found.Streams = append(found.Streams, stream{URL: p.URL, Codec: strings.ToLower(p.Encoding), Width: p.Width, Height: p.Height, FPS: p.FPS})
			}
		}
		cameras = append(cameras, found)
	}
	return cameras
}
