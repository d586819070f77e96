package rtsp_test

import (
	"encoding/base64"
	"slices"
	"testing"
	"time"
)

type picture struct {
	data     string
	key, gap bool
	ms       int
}

func TestPicturesFromPackets(t *testing.T) {
	const start, end = 0x80, 0x40
	whole := func(payload string, ms int) sent { return sent{payload: payload, stamp: uint32(ms * 90), marker: true} }
	encode := func(unit string) string { return base64.StdEncoding.EncodeToString([]byte(unit)) }
	sets265 := h265SDP + "a=fmtp:96 sprop-pps=" + encode(pps265) + "; sprop-sps=" + encode(sps265) + ";sprop-vps=" + encode(vps265) + "\r\n"
	aggregate265 := "\x60\x01\x00\x0a" + vps265 + "\x00\x10" + sps265 + "\x00\x04" + pps265
	key265 := func(units ...string) string { return annexB(vps265, sps265, pps265) + annexB(units...) }
	first := picture{annexB(sps, pps, idr), true, true, 0}
	for name, c := range map[string]struct {
		sdp  string
		sent []sent
		want []picture
	}{
		"R1 parameter sets only in the description": {"",
			[]sent{whole(idr, 0), whole(predicted, 40)},
			[]picture{first, {annexB(predicted), false, false, 40}}},
		"R1 parameter sets only in the stream, marked, and fragments in mode 0": {videoSDP + "a=fmtp:96 profile-level-id=4D0014;packetization-mode=0;sprop-parameter-sets=\r\n",
			[]sent{whole(sps, 0), whole(pps, 0), {payload: fragment(start, idr[1:3])}, whole(fragment(end, idr[3:]), 0)},
			[]picture{first}},
		"V1 a new size replaces the description's": {"",
			[]sent{whole(idr, 0), {payload: "\x78\x00\x06" + otherSPS + "\x00\x04" + pps}, whole(idr, 40), whole(idr, 80)},
			[]picture{first, {annexB(otherSPS, pps, idr), true, false, 40}, {annexB(otherSPS, pps, idr), true, false, 80}}},
		"no keyframe without parameter sets": {videoSDP,
			[]sent{whole(idr, 0)}, []picture{{annexB(idr), false, true, 0}}},
		"V2 B-frames across the clock's wrap": {"",
			[]sent{whole(idr, -40), whole(predicted, 40), whole(predicted, -20)},
			[]picture{first, {annexB(predicted), false, false, 80}, {annexB(predicted), false, false, 20}}},
		"V3 joining within a picture, long before a keyframe": {videoSDP,
			[]sent{whole(fragment(end, "tail"), 0), whole(predicted, 40), whole(predicted, 80)},
			[]picture{{annexB(predicted), false, true, 0}, {annexB(predicted), false, false, 40}}},
		"keyframes that are not IDR": {"",
			[]sent{whole(idr, 0), whole(intra, 40), {payload: recovery}, whole(predicted, 80), {payload: sps}, whole(intra, 120)},
			[]picture{first, {annexB(intra), false, false, 40}, {annexB(sps, pps, recovery, predicted), true, false, 80}, {annexB(sps, pps, intra), true, false, 120}}},
		"T1 a loss inside a keyframe of two slices": {"",
			[]sent{whole(idr, 0), {payload: fragment(start, idr[1:])}, {lost: true}, {payload: fragment(end, "x")}, whole(idrRest, 0), whole(predicted, 80)},
			[]picture{first, {annexB(predicted), false, true, 80}}},
		"T1 a keyframe's last slice lost": {"",
			[]sent{whole(idr, 0), {payload: idr, stamp: 3600}, {lost: true}, whole(predicted, 80)},
			[]picture{first, {annexB(predicted), false, true, 80}}},
		"a marker in place of the last fragment's flag, and one too early": {"",
			[]sent{whole(fragment(start, idr[1:3]), 0), whole(fragment(0, idr[3:]), 0), whole(predicted, 40)},
			[]picture{first, {annexB(predicted), false, false, 40}}},
		"a clock that stands still": {"",
			[]sent{whole(idr, 0), whole(predicted, 0), whole(predicted, 0)},
			[]picture{first, {annexB(predicted), false, false, 0}, {annexB(predicted), false, false, 0}}},
		"all of a keyframe in the fragments of its SPS": {videoSDP,
			[]sent{{payload: "\x7c\x87" + sps[1:] + annexB(pps) + "\x00\x00"}, whole("\x7c\x47\x01"+idr, 0)},
			[]picture{first}},
		"no markers": {"",
			[]sent{{payload: idr}, {payload: idrRest}, {payload: predicted, stamp: 3600}, {payload: predicted, stamp: 7200}},
			[]picture{{annexB(sps, pps, idr, idrRest), true, true, 0}, {annexB(predicted), false, false, 40}}},
		"a marker on every slice is learnt": {"",
			[]sent{whole(idr, 0), whole(idrRest, 0), whole(idr, 40), whole(idrRest, 40), whole(predicted, 80)},
			[]picture{first, {annexB(sps, pps, idr, idrRest), true, true, 40}}},
		"another payload type between fragments": {"",
			[]sent{{payload: fragment(start, idr[1:3])}, {payload: "meta", foreign: true}, whole(fragment(end, idr[3:]), 0)},
			[]picture{first}},
		"a fragment missing with no gap in the numbers": {"",
			[]sent{whole(idr, 0), {payload: fragment(start, idr[1:]), stamp: 3600}, whole(predicted, 80), whole(predicted, 120)},
			[]picture{first, {annexB(predicted), false, true, 120}}},
		"no markers, and a picture set before each picture": {"",
			[]sent{{payload: idr}, {payload: pps + "2"}, {payload: predicted, stamp: 3600}, {payload: predicted, stamp: 7200}},
			[]picture{first, {annexB(sps, pps+"2", predicted), false, false, 40}}},
		"R1 H.265 with parameter sets only in the description": {sets265,
			[]sent{{payload: "\x4e\x01maker's SEI"}, {payload: idr265}, whole(rest265, 0), whole(trail265, 40)},
			[]picture{{key265(idr265, rest265), true, true, 0}, {annexB(trail265), false, false, 40}}},
		"H.265 in aggregates, fragments and a lone fragment": {h265SDP,
			[]sent{{payload: aggregate265}, {payload: "\x62\x01\x93" + idr265[2:4]}, whole("\x62\x01\x53"+idr265[4:], 0), whole("\x62\x01\xc1"+trail265[2:], 40)},
			[]picture{{key265(idr265), true, true, 0}, {annexB(trail265), false, false, 40}}},
		"H.265 with a faulty set under another id in the description": {h265SDP + "a=fmtp:96 sprop-pps=" + encode("\x44\x01\x41junk") + "\r\n",
			[]sent{{payload: aggregate265}, whole(idr265, 0)},
			[]picture{{key265(idr265), true, true, 0}}},
		"H.265 joined at a CRA picture": {sets265,
			[]sent{whole(cra265, 0), whole(rasl265, -40), whole(trail265, 40), whole(cra265, 120), whole(rasl265, 80)},
			[]picture{{key265(bla265), true, true, 0}, {annexB(trail265), false, false, 40}, {key265(cra265), true, false, 120}, {annexB(rasl265), false, false, 80}}},
		"H.265 described as H.264, and back": {"",
			[]sent{{payload: aggregate265}, whole(idr265, 0), {payload: "\x78\x00\x06" + sps + "\x00\x04" + pps}, whole(idr, 40)},
			[]picture{{key265(idr265), true, true, 0}, {annexB(sps, pps, idr), true, true, 40}}},
		"start codes, padding and private packets": {"",
			[]sent{whole(annexB(sps, pps, idr)+"\x00\x00", 0), {}, {payload: "meta", foreign: true}, whole(predicted, 40)},
			[]picture{first, {annexB(predicted), false, false, 40}}},
	} {
		t.Run(name, func(t *testing.T) {
			packets, err := take(t, camera{sdp: c.sdp, video: interleave(c.sent...)}.start(t, nil), len(c.want))
			var got []picture
			for _, p := range packets {
				got = append(got, picture{string(p.Data), p.Keyframe, p.AfterGap, int(p.PTS / time.Millisecond)})
			}
			if err != nil || !slices.Equal(got, c.want) {
				t.Errorf("%v\n got %#v\nwant %#v", err, got, c.want)
			}
		})
	}
}

// Pictures refer to each other, so a flood may be thinned only after decoding.
func TestT3FloodArrivesWhole(t *testing.T) {
	flood := make([]sent, 3000)
	for i := range flood {
		flood[i] = sent{payload: predicted, stamp: uint32(90 * i), marker: true}
	}
	got, err := take(t, camera{video: interleave(flood...)}.start(t, nil), len(flood))
	if err != nil {
		t.Fatal(err)
	}
	for i, packet := range got {
		if packet.PTS != time.Duration(i)*time.Millisecond || packet.AfterGap != (i == 0) {
			t.Fatalf("picture %d is %+v", i, packet)
		}
	}
}
