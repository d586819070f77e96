package finder

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"gantry/capture"
)

// finding is what is wrong and what to do. The words are our own: a source's error may quote whatever answered at the
// address, and goes only to the log.
type finding struct {
	Code    string `json:"code,omitempty"`
	Problem string `json:"problem,omitempty"`
	Advice  string `json:"advice,omitempty"`
	// Fingerprint is that of a certificate which is not trusted.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// symptom words the errors that match its pattern. $1 in a text is the pattern's group, which must match nothing
// that a server could use to say something of its own.
type symptom struct {
	pattern               *regexp.Regexp
	code, problem, advice string
}

func when(pattern, code, problem, advice string) symptom {
	return symptom{regexp.MustCompile(pattern), code, problem, advice}
}

const (
	checkPath = "Check the part after the host against the camera's manual, or ask the camera for its streams."
	setH264   = "Set this stream to H.264 in the camera, or use another of its streams."
	checkWire = "Check the address, the cable and the camera's power, and that no router or firewall lies in between."
	status    = `^the camera answers (?:[A-Z_]+ with )?`
)

// The sources' errors have lost their types by the time that their passwords are masked. The tests provoke these
// from real connections, and so notice a change of wording.
var connectionSymptoms = []symptom{
	when(`^cannot find the host`, "unknown_host", "The box cannot find a host of that name.", "Check the spelling, or use the camera's IP address."),
	when(`^cannot reach .*connection refused`, "refused", "The device is there, but refuses connections on this port.",
		"Check the port, usually 554 for rtsp:// and 80 for http://, and that the service is switched on in the camera."),
	when(`^cannot reach .*network is unreachable`, "no_answer", "The box has no route to that address.",
		"Give the box an address in the camera's subnet, or a gateway that leads there."),
	when(`^cannot reach `, "no_answer", "Nothing answers at that address.", checkWire),
	when(`^login refused: the camera wants a login`, "login_needed", "The camera wants a login.", "Give the username and password of an account that may view it."),
	when(`^login refused: the camera answers 403`, "login_refused", "The camera forbids this account the stream.",
		"Check that the account may view live video, and is not locked."),
	when(`^login refused: the camera redirects`, "login_refused", "The camera sends the box on to another host, which wants a login.",
		"Put that host in the address."),
	when(`^the camera's certificate is not trusted`, "untrusted_certificate", "The camera's certificate is not trusted.",
		"That is usual for one that the camera made itself. Compare its SHA-256 fingerprint with the one on the camera's own page, and trust it if they match."),
	when(`^the camera (?:refuses the connection \(|speaks only an old version of TLS)`, "old_tls", "The box and the camera cannot agree on encryption.",
		"Update the camera's firmware, or use rtsp:// or http://. Old TLS needs a fingerprint or skip_verify in the config file."),
	when(`^this port speaks HTTP`, "wrong_protocol", "This port speaks HTTP, not RTSP.", "Use the camera's RTSP port, usually 554, or begin the address with http://."),
	when(`^this port speaks RTSP`, "wrong_protocol", "This port speaks RTSP, not HTTP.", "Begin the address with rtsp://."),
	when(`^this port speaks TLS`, "wrong_protocol", "This port is encrypted.", "Begin the address with rtsps://."),
	when(`^http: server gave HTTP response to HTTPS`, "wrong_protocol", "This port is not encrypted.", "Begin the address with http://, or use the camera's TLS port, usually 443."),
	when(`^this port does not speak (RTSP|HTTP|TLS)`, "wrong_protocol", "What answers on this port does not speak $1.",
		"Check the port and how the address begins. The usual pairs are rtsp:// with 554, http:// with 80, and https:// with 443."),
	when(status+`(429|453|503) `, "busy", "The camera is busy (status $1).", "It may be starting, or have too many viewers. Close one, and test again."),
	when(status+`461 `, "wrong_transport", "The camera does not offer this way to carry its video.", "Add it all the same, and change its transport (tcp or udp) in the config file."),
	when(status+`(5\d\d) `, "camera_error", "The camera reports a fault of its own (status $1).", "Some say that of a path which they do not know. "+checkPath),
	when(status+`(\d{3}) `, "wrong_path", "The camera has no stream at this path (status $1).", checkPath),
	when(`^the camera (?:describes no video|redirects)`, "wrong_path", "The camera has no video at this path.", checkPath),
	when(`^the camera's answer is empty`, "wrong_path", "The camera's answer is empty.", "It may be starting, or have no picture on this channel. "+checkPath),
	when(`^this URL gives "(?:text/html|application/xhtml)`, "web_page", "This is a web page, not a camera's stream.",
		"Use the address of the RTSP stream, the MJPEG stream or the JPEG picture. The camera's manual has it, or ask the camera for its streams."),
	when(`^this URL gives "(?:image|video)/`, "unsupported_codec", "This address gives pictures that are not JPEG.", "Use the camera's RTSP stream, MJPEG stream or JPEG picture."),
	when(`^this URL gives `, "wrong_path", "This address gives no pictures.", checkPath),
	when(`^the camera sends .*only H\.264`, "unsupported_codec", "The stream is not H.264, H.265 or JPEG in a form that the box reads.", setH264),
	when(`^the camera sends its video in interleaved`, "unsupported_codec", "The camera sends its video in interleaved mode.", "Set packetization mode 1 in the camera."),
	when(`^the camera's picture is cut off`, "undecodable", "The camera's picture is cut off or damaged.", "Check the network, or lower the picture's size."),
	when(`^the camera closed the connection`, "closed", "The camera hung up before it gave a picture.", "It may have too many viewers, or allow only some addresses. Check the port too."),
	// A USB camera's errors are the driver's words and our own.
	when(`^/dev/.*?: ([^;]+); `, "usb", "The USB camera cannot be used: $1.", ""),
}

var fingerprintInError = regexp.MustCompile(`set its fingerprint to ([0-9A-F]{64}), or give its authority as ca_file$`)

func match(symptoms []symptom, text string) (finding, bool) {
	for _, s := range symptoms {
		if groups := s.pattern.FindStringSubmatchIndex(text); groups != nil {
			found := finding{Code: s.code, Problem: string(s.pattern.ExpandString(nil, s.problem, text, groups)), Advice: s.advice}
			if s.advice == "" {
				found.Advice = sentence(text[groups[1]:])
			}
			return found, true
		}
	}
	return finding{}, false
}

func explainConnection(err error) finding {
	text := fmt.Sprint(err)
	found, known := match(connectionSymptoms, text)
	if groups := fingerprintInError.FindStringSubmatch(text); groups != nil {
		found.Fingerprint = groups[1]
	}
	switch {
	case known:
		return found
	case errors.Is(err, capture.ErrLoginRefused):
		return finding{Code: "login_refused", Problem: "The camera does not accept this username and password.",
			Advice: "Check both before you test again: many cameras lock the account after a few failures."}
	}
	return finding{Code: "not_understood", Problem: "The box cannot make sense of the answer.", Advice: "Check that this is a camera's stream. The box's log has the details."}
}

func explainDecoding(err error) finding {
	if strings.Contains(err.Error(), "apt install ffmpeg") {
		return finding{Code: "no_decoder", Problem: "The camera works, but the box has no library to decode its video.",
			Advice: "Install FFmpeg on the box with `apt install ffmpeg` and restart Gantry, or use the camera's MJPEG stream."}
	}
	return finding{Code: "undecodable", Problem: "The camera sends pictures, but none can be decoded.",
		Advice: "Switch off stream encryption and smart codecs such as H.264+ in the camera, or use a smaller stream. The box's log has the details."}
}

func explainSilence(heardVideo bool, waited time.Duration) finding {
	if heardVideo {
		return finding{Code: "no_keyframe", Problem: fmt.Sprintf("Video arrives, but no keyframe came in %g seconds.", waited.Seconds()),
			Advice: "In the camera, set the keyframe (I-frame) interval to 2 seconds or less, and switch off smart codecs such as H.264+."}
	}
	return finding{Code: "no_answer", Problem: fmt.Sprintf("No picture came in %g seconds.", waited.Seconds()),
		Advice: "The camera may be starting or have too many viewers, or a firewall may hold its video back. Check the port too."}
}

func explainShortStream(endedByCamera bool, waited time.Duration) finding {
	if !endedByCamera {
		return finding{Code: "stalled", Problem: fmt.Sprintf("The camera gave one picture, and no other in %g seconds.", waited.Seconds()),
			Advice: "Raise its frame rate, or check the network. The box takes a camera that is silent for long as offline."}
	}
	return finding{Code: "ended_early", Problem: "The camera gave a picture, and then ended the stream.",
		Advice: "It may have too many viewers. The box will connect again each time, and be blind in between."}
}

// sentence makes one of an error's text.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
