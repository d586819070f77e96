package file

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"gantry/capture"
	"gantry/capture/internal/jpegscan"
	"gantry/capture/internal/nal"
)

// maxReorder is the most pictures (as fields) that can be decoded before one and shown after it.
const maxReorder = 32

var errTooLarge = fmt.Errorf("a picture is over the limit of %d MiB; the file is damaged, or is not video", nal.MaxPicture>>20)

func (s *Source) readMJPEG(f io.Reader, out emit) error {
	scanner := jpegscan.New(f)
	gap := false
	for at := time.Duration(0); ; at += defaultInterval {
		picture, err := scanner.Next()
		switch {
		case errors.Is(err, jpegscan.ErrDamaged):
			s.dropped(err)
			gap = true
			continue
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return cutOff(fmt.Sprintf("in picture %d", at/defaultInterval+1))
		case err != nil:
			return err
		}
		if err := out(capture.Packet{Codec: capture.JPEG, Data: picture, Keyframe: true, AfterGap: gap, PTS: at}, at); err != nil {
			return err
		}
		gap = false
	}
}

func readRaw(f io.Reader, codec capture.Codec, out emit) error {
	scanner := bufio.NewScanner(f)
	scanner.Buffer(make([]byte, 1<<20), nal.MaxPicture)
	scanner.Split(splitAtStartCode)
	var (
		timer  = rawTimer{out: out, packer: nal.Packer{Codec: codec}, orderer: nal.NewOrderer(codec)}
		units  [][]byte
		size   int
		sliced bool
	)
	for scanner.Scan() {
		for _, unit := range nal.Split(scanner.Bytes()) {
			role := nal.RoleOf(codec, unit)
			if sliced && role.StartsPicture() {
				if err := timer.add(units); err != nil {
					return err
				}
				units, size, sliced = nil, 0, false
			}
			units, sliced = append(units, bytes.Clone(unit)), sliced || role.IsSlice()
			if size += len(unit); size > nal.MaxPicture {
				return errTooLarge
			}
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	if err := cmp.Or(scanner.Err(), timer.add(units)); err != nil {
		return err
	}
	return timer.release(0)
}

func splitAtStartCode(data []byte, atEOF bool) (int, []byte, error) {
	if at := bytes.Index(data, []byte(nal.StartCode)); at >= 0 {
		return at + len(nal.StartCode), data[:at], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// rawTimer gives times to pictures that have none. It holds them until their order of display is certain.
type rawTimer struct {
	out     emit
	packer  nal.Packer
	orderer nal.Orderer

	held, untimed []*rawPicture // in decoding order
	shown, due    time.Duration
}

type rawPicture struct {
	capture.Packet
	place  nal.Place
	length time.Duration
	timed  bool
}

func (t *rawTimer) add(units [][]byte) error {
	packet, ok := t.packer.Pack(units)
	if !ok {
		return nil
	}
	picture := &rawPicture{Packet: packet, place: t.orderer.Place(units), length: defaultInterval}
	if fps := picture.place.FPS; fps >= 0.1 && fps <= 240 { // some encoders state their clock's rate instead
		picture.length = time.Duration(float64(time.Second) / fps)
	}
	if picture.place.Field {
		picture.length /= 2
	}
	t.held, t.untimed = append(t.held, picture), append(t.untimed, picture)
	return t.release(maxReorder)
}

// release times all but keep of the pictures, and emits those that no longer wait behind an untimed one.
func (t *rawTimer) release(keep int) error {
	slices.SortStableFunc(t.untimed, func(a, b *rawPicture) int {
		return cmp.Or(cmp.Compare(a.place.Sequence, b.place.Sequence), cmp.Compare(a.place.Order, b.place.Order))
	})
	if len(t.held) > 4*maxReorder { // the order makes no sense, and must not hold the whole file in memory
		keep = 0
	}
	for ; len(t.untimed) > keep; t.untimed = t.untimed[1:] {
		next := t.untimed[0]
		next.PTS, next.timed = t.shown, true
		t.shown += next.length
	}
	for ; len(t.held) > 0 && t.held[0].timed; t.held = t.held[1:] {
		if err := t.out(t.held[0].Packet, t.due); err != nil {
			return err
		}
		t.due += t.held[0].length
	}
	return nil
}
