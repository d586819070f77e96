package rtsp_test

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const jpegSDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 JPEG/90000\r\n"

// photo is a JPEG of noise at quality 75, and the parts of it that RTP carries.
type photo struct {
	file, tables, frame, scan []byte
	width, height             int
}

func newPhoto(t *testing.T, width, height int) photo {
	picture := image.NewYCbCr(image.Rect(0, 0, width, height), image.YCbCrSubsampleRatio420)
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Y)
	var file bytes.Buffer
	if err := jpeg.Encode(&file, picture, nil); err != nil {
		t.Fatal(err)
	}
	data := file.Bytes()
	scan := bytes.Index(data, []byte("\xff\xda\x00\x0c")) + 14
	return photo{data, slices.Concat(data[7:71], data[72:136]), data[136:155], data[scan : len(data)-2], width, height}
}

// packets cuts a scan up. each follows the main header of every packet, and first that of the first.
func (p photo) packets(kind, quality byte, each, first string) (packets []sent) {
	for at := 0; at < len(p.scan); at += 100 {
		header := append(binary.BigEndian.AppendUint32(nil, uint32(at)), kind, quality, byte(p.width/8), byte(p.height/8))
		packets = append(packets, sent{payload: string(header) + each + first + string(p.scan[at:min(at+100, len(p.scan))])})
		first = ""
	}
	packets[len(packets)-1].marker = true
	return packets
}

func (p photo) plain() []sent { return p.packets(1, 75, "", "") }

func decoded(t *testing.T, file []byte) image.Image {
	picture, err := jpeg.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return picture
}

func TestJPEGOverRTP(t *testing.T) {
	small, wide, odd, strip := newPhoto(t, 64, 32), newPhoto(t, 2560, 16), newPhoto(t, 2100, 16), newPhoto(t, 64, 16)
	inBand := "\x00\x00\x00\x80" + string(small.tables)
	restarted := photo{width: 64, height: 32, scan: slices.Concat(strip.scan, []byte{0xFF, 0xD0}, strip.scan)}
	head := bytes.Clone(strip.file[:len(strip.file)-len(strip.scan)-2])
	head[142] = 32 // the height
	restarted.file = slices.Concat([]byte("\xff\xd8\xff\xdd\x00\x04\x00\x04"), head[2:], restarted.scan, []byte("\xff\xd9"))
	unsized := odd
	unsized.width, unsized.height = 0, 0
	extended, unmarked, holed := unsized.plain(), small.plain(), strip.plain()
	extended[0].extension = append(bytes.Clone(odd.frame), 0xFF)
	unmarked[len(unmarked)-1].marker, holed[1].lost = false, true
	for name, c := range map[string]struct {
		sdp  string
		sent []sent
		want []photo
	}{
		"tables by quality":           {"", small.plain(), []photo{small}},
		"tables sent once":            {"", slices.Concat(small.packets(1, 128, "", inBand), strip.packets(1, 128, "", "\x00\x00\x00\x00")), []photo{small, strip}},
		"three tables":                {"", small.packets(1, 255, "", "\x00\x00\x00\xc0"+string(small.tables)+string(small.tables[64:])), []photo{small}},
		"restart markers":             {"", restarted.packets(65, 255, "\x00\x04\xff\xff", inBand), []photo{restarted}},
		"unannounced restart markers": {"", restarted.plain(), []photo{restarted}},
		"no marker bit":               {"", slices.Concat(unmarked, strip.plain()), []photo{small, strip}},
		"T1 a packet lost":            {"", slices.Concat(holed, small.plain()), []photo{small}},
		"R4 size in the extension":    {"", extended, []photo{odd}},
		"R4 size in the description":  {"a=x-dimensions:2100,16\r\n", unsized.plain(), []photo{odd}},
		"R4 size that wraps":          {"", wide.plain(), []photo{wide}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := take(t, camera{sdp: jpegSDP + c.sdp, video: interleave(c.sent...)}.start(t, nil), len(c.want))
			if err != nil {
				t.Fatal(err)
			}
			for i, want := range c.want {
				if !got[i].Keyframe || !reflect.DeepEqual(decoded(t, got[i].Data), decoded(t, want.file)) {
					t.Errorf("picture %d differs", i)
				}
			}
		})
	}
	t.Run("R4 size given nowhere", func(t *testing.T) {
		got, err := take(t, camera{sdp: jpegSDP, video: interleave(slices.Repeat(unsized.plain(), 3)...)}.start(t, nil), 1)
		if len(got) != 0 || !strings.Contains(err.Error(), "up to 2040x2040") {
			t.Errorf("%d pictures, %v", len(got), err)
		}
	})
}
