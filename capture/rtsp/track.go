package rtsp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gantry/capture"
	"gantry/capture/internal/nal"
)

const (
	videoClock       = 90000 // ticks a second
	firstDynamicType = 96
)

// track is all that playing needs from a session description. The library refuses a whole description for a
// fault in any line, so it is shown only a new one made from this.
type track struct {
	codec                   capture.Codec
	payloadType             int
	clock                   int
	sessionControl, control string
	parameterSets           [][]byte
	size                    image.Point // matters only for JPEG, whose packets cannot state a side over 2040
	secure                  bool        // SRTP
	keys                    string      // the line that holds SRTP's keys
}

var (
	rtpmapLine    = regexp.MustCompile(`(?im)^a=\s*rtpmap\s*:[ \t]*(\d{1,3})[ \t]+([^/\s]+)(?:/(\d{1,9}))?`)
	controlLine   = regexp.MustCompile(`(?im)^a=\s*control\s*:[ \t]*(.*)$`)
	parameterSets = regexp.MustCompile(`(?i)sprop-(?:parameter-sets|[vsp]ps)[ \t]*=[ \t]*"?([^;"\n]*)`)
	sizeLine      = regexp.MustCompile(`(?im)^a=\s*(?:x-dimensions\s*:|framesize\s*:[ \t]*\d+[ \t])[ \t]*(\d{1,5})[ \t]*[,x-][ \t]*(\d{1,5})`)
	secureProfile = regexp.MustCompile(`^\S+\s+\S+\s+RTP/SAVP\s`)
	keysLine      = regexp.MustCompile(`(?m)^a=key-mgmt:mikey \S+$`)
	reordered     = regexp.MustCompile(`(?i)sprop-max-don-diff[ \t]*=[ \t]*[1-9]`)
)

// findTrack returns the first H.264 or H.265 video in a session description, or else the first JPEG video.
func findTrack(sdp string) (track, error) {
	lines := strings.FieldsFunc(sdp, func(r rune) bool { return r == '\r' || r == '\n' || r == 0 })
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	sections := strings.Split("\n"+strings.Join(lines, "\n"), "\nm=")
	var (
		others []string
		jpegs  []track
	)
	for _, section := range sections[1:] {
		if !strings.HasPrefix(strings.ToLower(section), "video") {
			continue
		}
		for _, format := range formatsOf(section) {
			switch codec := codecOf(format.name); {
			case codec == "":
				others = append(others, codecName(format.name))
			case codec == capture.H265 && reordered.MatchString(section):
				others = append(others, "H.265 out of decoding order (sprop-max-don-diff)")
			case codec == capture.JPEG:
				jpegs = append(jpegs, newTrack(sections[0], section, format))
			default:
				return newTrack(sections[0], section, format), nil
			}
		}
	}
	switch {
	case len(jpegs) > 0:
		return jpegs[0], nil
	case len(others) == 0:
		return track{}, errors.New("the camera describes no video at this URL; check its path")
	}
	return track{}, fmt.Errorf("the camera sends %.80s, and only H.264, H.265 and JPEG are read over RTSP; set this stream to H.264 in the camera",
		strings.Join(slices.Compact(others), " and "))
}

// format is one encoding that a track offers. Its name is a number where the description gives it no other.
type format struct {
	name               string
	payloadType, clock int
}

func formatsOf(section string) (formats []format) {
	number := func(text string) int { n, _ := strconv.Atoi(text); return n }
	for _, rtpmap := range rtpmapLine.FindAllStringSubmatch(section, -1) {
		formats = append(formats, format{strings.ToUpper(rtpmap[2]), number(rtpmap[1]), number(rtpmap[3])})
	}
	if fields := strings.Fields(section); len(formats) == 0 && len(fields) > 3 {
		formats = append(formats, format{name: unmappedName(fields[3], section), payloadType: number(fields[3])})
	}
	return formats
}

// unmappedName guesses at a dynamic payload type that has no rtpmap line. The stream puts a wrong guess right.
func unmappedName(payloadType, section string) string {
	switch number, _ := strconv.Atoi(payloadType); {
	case number < firstDynamicType:
		return payloadType
	case strings.Contains(strings.ToLower(section), "sprop-vps"):
		return "H265"
	}
	return "H264"
}

func newTrack(session, section string, format format) track {
	found := track{
		codec: codecOf(format.name), payloadType: format.payloadType, clock: format.clock,
		sessionControl: control(session), control: control(section), parameterSets: decodeSets(section),
		secure: secureProfile.MatchString(section), keys: keysLine.FindString(section + "\n" + session),
	}
	if match := sizeLine.FindStringSubmatch(section + "\n" + session); match != nil {
		found.size.X, _ = strconv.Atoi(match[1])
		found.size.Y, _ = strconv.Atoi(match[2])
	}
	return found
}

func codecOf(encoding string) capture.Codec {
	switch encoding {
	case "H264", "H.264":
		return capture.H264
	case "H265", "H.265", "HEVC":
		return capture.H265
	case "JPEG", "MJPEG", "26":
		return capture.JPEG
	}
	return ""
}

// codecName takes an encoding's name, or the number of a payload type that needs none.
func codecName(codec string) string {
	switch codec {
	case "MP4V-ES":
		return "MPEG-4 Part 2"
	case "MPV", "32":
		return "MPEG-2"
	case "MP2T", "33":
		return "MPEG-TS over RTP"
	}
	return "video of type " + codec
}

func control(section string) string {
	if match := controlLine.FindStringSubmatch(section); match != nil && match[1] != "*" {
		return match[1]
	}
	return ""
}

// decodeSets skips what it cannot read, since most cameras repeat the sets in the stream.
func decodeSets(section string) (units [][]byte) {
	for _, match := range parameterSets.FindAllStringSubmatch(section, -1) {
		for text := range strings.SplitSeq(match[1], ",") {
			if data, err := base64.RawStdEncoding.DecodeString(strings.Trim(text, "= \t")); err == nil {
				units = append(units, nal.Split(data)...)
			}
		}
	}
	return units
}

func (t track) profile() string {
	if t.secure {
		return "RTP/SAVP"
	}
	return "RTP/AVP"
}

// sdp states H.264 in packetization mode 1 whatever the track has. The library only carries the packets, and
// that is a format which it takes over either transport.
func (t track) sdp() []byte {
	sdp := []byte("v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n")
	if isURL(t.sessionControl) {
		sdp = fmt.Appendf(sdp, "a=control:%s\r\n", t.sessionControl)
	}
	sdp = fmt.Appendf(sdp, "m=video 0 %[2]s %[1]d\r\na=rtpmap:%[1]d H264/90000\r\na=fmtp:%[1]d packetization-mode=1\r\n", t.payloadType, t.profile())
	if t.secure && t.keys != "" {
		sdp = fmt.Appendf(sdp, "%s\r\n", t.keys)
	}
	if t.control != "" {
		sdp = fmt.Appendf(sdp, "a=control:%s\r\n", t.control)
	}
	return sdp
}
