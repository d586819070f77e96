package rtsp_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// relabel moves every packet to a channel and a payload type.
func relabel(stream []byte, channel, payloadType byte) []byte {
	stream = bytes.Clone(stream)
	for rest := stream; len(rest) > 0; rest = rest[4+int(rest[2])<<8+int(rest[3]):] {
		rest[1], rest[5] = channel, rest[5]&0x80|payloadType
	}
	return stream
}

func onlyTrack(target string) func(request) string {
	return func(r request) string {
		if r.method == "SETUP" && r.target[strings.Index(r.target[len("rtsp://"):], "/")+len("rtsp://"):] != target {
			return "404 Not Found"
		}
		return ""
	}
}

func TestFaultsFromTheFieldThatStillPlay(t *testing.T) {
	described := len(videoSDP + setsLine)
	length := func(header string) *strings.Replacer {
		return strings.NewReplacer(fmt.Sprintf("Content-Length: %d\r\n", described), header)
	}
	decoy := interleave(sent{payload: predicted, marker: true})
	for name, c := range map[string]camera{
		"another payload type":             {video: relabel(keyframe(), 0, 98)},
		"another payload type, fragmented": {video: relabel(interleave(sent{payload: fragment(0x80, idr[1:])}, sent{payload: fragment(0x40, ""), marker: true}), 0, 35)},
		"another channel":                  {video: relabel(keyframe(), 2, 96)},
		"sound that reads as video first":  {video: slices.Concat(relabel(decoy, 0, 8), relabel(keyframe(), 0, 98))},
		"private data first":               {video: slices.Concat(relabel(interleave(sent{payload: "<?xml version"}), 0, 107), keyframe())},
		"junk with a dollar sign":          {video: slices.Concat([]byte("$\x00\xff\xffjunk$\x00\x00\x00"), keyframe())},
		"no rtpmap":                        {sdp: "v=0\r\nm=video 0 RTP/AVP 96\r\n" + setsLine},
		"description with no length":       {spoil: length("")},
		"description's length too small":   {spoil: length("Content-Length: 20\r\n")},
		"description's length too large":   {spoil: length("Content-Length: 999\r\n")},
		"control goes before the query":    {answer: onlyTrack("/live/track1?channel=1")},
		"control is a whole path":          {sdp: strings.Replace(videoSDP, "track1", "/live/track1", 1) + setsLine, answer: onlyTrack("/live/track1")},
		"wrong Content-Base": {answer: func(r request) string {
			return answering("DESCRIBE", "200 OK\r\nContent-Base: /other/")(r) + onlyTrack("/live?channel=1/track1")(r)
		}},
		"PLAY takes no range": {answer: func(r request) string {
			if r.header.Get("Range") != "" {
				return "457 Invalid Range"
			}
			return ""
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if c.video == nil {
				c.video = keyframe()
			}
			if got, err := take(t, c.start(t, nil), 1); err != nil || string(got[0].Data) != annexB(sps, pps, idr) {
				t.Errorf("%v, %v", got, err)
			}
		})
	}
}

func TestStrayIsNotTakenBesideTheAnnouncedVideo(t *testing.T) {
	three := interleave(sent{payload: idr, marker: true}, sent{payload: otherSPS + "and more", foreign: true}, sent{payload: predicted, marker: true})
	if got, err := take(t, camera{video: three}.start(t, nil), 2); err != nil || string(got[1].Data) != annexB(predicted) {
		t.Errorf("%v, %v", got, err)
	}
}

func TestFaultsOverUDP(t *testing.T) {
	for name, c := range map[string]struct {
		transport, from, logged string
		before                  []byte
		payloadType             byte
	}{
		"another payload type":    {"RTP/AVP;unicast", "127.0.0.1", "", nil, 98},
		"malformed Transport":     {`RTP/AVP/UDP;unicast;ssrc=zz;mode=";client_port=`, "127.0.0.1", "", nil, 96},
		"source behind NAT":       {"RTP/AVP;unicast;source=127.0.0.9", "127.0.0.1", "", nil, 96},
		"source a second address": {"RTP/AVP;unicast;source=127.0.0.9", "127.0.0.9", "", nil, 96},
		"jumbo packets":           {"RTP/AVP;unicast", "127.0.0.1", "lower its MTU", make([]byte, 4000), 96},
	} {
		t.Run(name, func(t *testing.T) {
			var client net.UDPAddr
			source := camera{answer: func(r request) string {
				switch r.method {
				case "SETUP":
					client.IP = net.IPv4(127, 0, 0, 1)
					_, _ = fmt.Sscan(regexp.MustCompile(`client_port=(\d+)`).FindStringSubmatch(r.header.Get("Transport"))[1], &client.Port)
					return "200 OK\r\nSession: 1\r\nTransport: " + c.transport
				case "PLAY":
					conn, err := net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(c.from)}, &client)
					if err != nil {
						return "500 " + err.Error()
					}
					defer conn.Close()
					_, _ = conn.Write(c.before)
					_, _ = conn.Write(relabel(keyframe(), 0, c.payloadType)[4:])
				}
				return ""
			}}.start(t, nil)
			var log strings.Builder
			source.UDP, source.Log = true, slog.New(slog.NewTextHandler(&log, nil))
			if _, err := take(t, source, 1); err != nil || !strings.Contains(log.String(), c.logged) {
				t.Errorf("%v, with the log %q", err, &log)
			}
		})
	}
}

const shortSession = "200 OK\r\nSession: 7;timeout=3\r\nTransport: RTP/AVP/TCP;interleaved=0-1"

func isKeepAlive(r request) bool {
	return r.header.Get("Session") != "" && (r.method == "OPTIONS" || r.method == "GET_PARAMETER")
}

// Each camera sends its picture only after a keep-alive that suits it.
func TestKeepAliveFindsWhatTheCameraTakes(t *testing.T) {
	t.Parallel()
	const lists = "200 OK\r\nPublic: DESCRIBE, GET_PARAMETER"
	for name, c := range map[string]struct {
		answers     map[string]string
		wanted      string
		nth         int32
		connections int
	}{
		"PLAY forgets the timeout and the id": {map[string]string{"PLAY": "200 OK\r\nSession: 0"}, "OPTIONS", 2, 1},
		"listed, and refused":                 {map[string]string{"OPTIONS": lists, "GET_PARAMETER": "501 Not Implemented"}, "OPTIONS", 1, 1},
		"listed, and hung up at":              {map[string]string{"OPTIONS": lists, "GET_PARAMETER": "200 OK" + hangUp}, "OPTIONS", 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var seen atomic.Int32
			c.answers["SETUP"] = shortSession
			source := camera{
				video: keyframe(), answer: func(r request) string { return c.answers[r.method] },
				after: func(r request) bool {
					return r.method == c.wanted && r.header.Get("Session") == "7" && seen.Add(1) == c.nth
				},
			}.start(t, nil)
			for i := 1; i <= c.connections; i++ {
				if _, err := take(t, source, 1); (err == nil) != (i == c.connections) {
					t.Errorf("connection %d: %v", i, err)
				}
			}
		})
	}
}

func TestPasswordChangedWhilePlayingIsNotOfferedWithEveryKeepAlive(t *testing.T) {
	t.Parallel()
	var offered atomic.Int32
	source := camera{video: keyframe(), after: isKeepAlive, answer: func(r request) string {
		switch given := r.header.Get("Authorization") != ""; {
		case isKeepAlive(r) && !given:
			return ""
		case isKeepAlive(r):
			offered.Add(1)
		case given:
			return answering("SETUP", shortSession)(r)
		}
		return "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"x\""
	}}.start(t, url.UserPassword("u", "p"))
	if _, err := take(t, source, 1); err != nil || offered.Load() != 2 {
		t.Errorf("%v, after %d refusals", err, offered.Load())
	}
}
