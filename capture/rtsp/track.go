package rtsp

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gantry/capture"
	"gantry/capture/internal/nal"
)

const videoClock = 90000 // ticks a second

// track is all that playing needs from a session description. The library refuses a whole description for a
// fault in any line, so it is shown only a new one made from this.
type track struct {
	codec                   capture.Codec
	payloadType             int
	clock                   int
	sessionControl, control string
	parameterSets           [][]byte
}

var (
	rtpmapLine    = regexp.MustCompile(`(?im)^a=\s*rtpmap\s*:[ \t]*(\d{1,3})[ \t]+([^/\s]+)(?:/(\d{1,9}))?`)
	controlLine   = regexp.MustCompile(`(?im)^a=\s*control\s*:[ \t]*(.*)$`)
	parameterSets = regexp.MustCompile(`(?i)sprop-(?:parameter-sets|[vsp]ps)[ \t]*=[ \t]*"?([^;"\n]*)`)
	reordered     = regexp.MustCompile(`(?i)sprop-max-don-diff[ \t]*=[ \t]*[1-9]`)
)

// findTrack returns the first H.264 or H.265 video in a session description.
func findTrack(sdp string) (track, error) {
	lines := strings.FieldsFunc(sdp, func(r rune) bool { return r == '\r' || r == '\n' || r == 0 })
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	sections := strings.Split("\n"+strings.Join(lines, "\n"), "\nm=")
	var others []string
	for _, section := range sections[1:] {
		if !strings.HasPrefix(strings.ToLower(section), "video") {
			continue
		}
		maps := rtpmapLine.FindAllStringSubmatch(section, -1)
		for _, rtpmap := range maps {
			name := strings.ToUpper(rtpmap[2])
			codec := codecOf(name)
			switch {
			case codec == "":
				others = append(others, codecName(name))
				continue
			case codec == capture.H265 && reordered.MatchString(section):
				others = append(others, "H.265 out of decoding order (sprop-max-don-diff)")
				continue
			}
			found := track{codec: codec, sessionControl: control(sections[0]), control: control(section), parameterSets: decodeSets(section)}
			found.payloadType, _ = strconv.Atoi(rtpmap[1])
			found.clock, _ = strconv.Atoi(rtpmap[3])
			return found, nil
		}
		if fields := strings.Fields(section); len(maps) == 0 && len(fields) > 3 {
			others = append(others, codecName(fields[3]))
		}
	}
	if len(others) == 0 {
		return track{}, errors.New("the camera describes no video at this URL; check its path")
	}
	return track{}, fmt.Errorf("the camera sends %.80s, and only H.264 and H.265 are read over RTSP; set this stream to H.264 in the camera, or use its MJPEG URL over HTTP",
		strings.Join(slices.Compact(others), " and "))
}

func codecOf(encoding string) capture.Codec {
	switch encoding {
	case "H264", "H.264":
		return capture.H264
	case "H265", "H.265", "HEVC":
		return capture.H265
	}
	return ""
}

// codecName takes an encoding's name, or the number of a payload type that needs none.
func codecName(codec string) string {
	switch codec {
	case "JPEG", "26":
		return "JPEG over RTP"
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

// sdp states H.264 in packetization mode 1 whatever the track has. The library only carries the packets, and
// that is a format which it takes over either transport.
func (t track) sdp() []byte {
	sdp := []byte("v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n")
	if isURL(t.sessionControl) {
		sdp = fmt.Appendf(sdp, "a=control:%s\r\n", t.sessionControl)
	}
	sdp = fmt.Appendf(sdp, "m=video 0 RTP/AVP %[1]d\r\na=rtpmap:%[1]d H264/90000\r\na=fmtp:%[1]d packetization-mode=1\r\n", t.payloadType)
	if t.control != "" {
		sdp = fmt.Appendf(sdp, "a=control:%s\r\n", t.control)
	}
	return sdp
}
