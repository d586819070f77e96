package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"gantry/capture"
	"gantry/capture/internal/jpegscan"
	"gantry/capture/internal/nal"
)

const headSize = 4096

// foreignError says, before any picture has been emitted, that a file needs FFmpeg.
type foreignError struct {
	what string
	// mayCopy is set if the file may hold H.264 or H.265 that only needs taking out of its container.
	mayCopy bool
}

func (e *foreignError) Error() string { return e.what }

func cutOff(where string) error {
	return fmt.Errorf("the file is cut off %s; copy it again, or save what is left with: ffmpeg -i FILE -an repaired.mp4", where)
}

// readNative goes by content, since recorders give all kinds of names to all kinds of files.
func (s *Source) readNative(f *io.SectionReader, out emit) error {
	head := make([]byte, min(headSize, f.Size()))
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, f.Size()), head); err != nil {
		return err
	}
	switch {
	case len(head) == 0:
		return errors.New("the file is empty")
	case isText(head):
		return errors.New("the file is text, not video")
	case isMP4(head):
		return readMP4(f, out)
	case isMJPEG(head):
		return s.readMJPEG(f, out)
	case rawCodec(head) != "":
		return readRaw(f, rawCodec(head), out)
	case bytes.HasPrefix(head, []byte("RIFF")) && len(head) >= 12 && string(head[8:12]) == "AVI ":
		// FFmpeg takes a cut-off AVI for a short one. A recorder that could not go back leaves all ones here.
		if size := binary.LittleEndian.Uint32(head[4:]); size != 1<<32-1 && int64(size) > f.Size() {
			return cutOff(fmt.Sprintf("at %d of %d bytes", f.Size(), int64(size)+8))
		}
		return &foreignError{what: "an AVI file"} // it has no timestamps for B-frames, so copying would misplace them
	case bytes.HasPrefix(head, []byte("\x1a\x45\xdf\xa3")):
		return &foreignError{what: "a Matroska or WebM file", mayCopy: true}
	}
	if start, stride := findTSPackets(head); stride > 0 {
		return s.readTS(&tsPackets{source: io.NewSectionReader(f, int64(start), f.Size()), stride: stride}, out)
	}
	return &foreignError{what: "a file of an unknown kind, if it is video at all,", mayCopy: true}
}

// isText keeps from FFmpeg what it would draw as a video of a terminal, or follow as a playlist.
func isText(head []byte) bool {
	text := string(head)
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return true // UTF-16
	}
	control := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n\f\x1b", r) }
	mostlyValid := len(strings.ToValidUTF8(text, "")) > len(text)*9/10-utf8.UTFMax
	return mostlyValid && !strings.ContainsFunc(text, control) && !strings.HasPrefix(text, "YUV4MPEG2")
}

func isMP4(head []byte) bool {
	return len(head) >= 8 && slices.Contains([]string{"ftyp", "moov", "mdat", "free", "skip", "wide", "styp", "moof"}, string(head[4:8]))
}

// isMJPEG also takes a camera's HTTP stream saved as it came, with its part headers.
func isMJPEG(head []byte) bool {
	at := bytes.Index(head, []byte(jpegscan.Start))
	return at == 0 || at > 0 && head[at-1] == '\n' && isText(head[:at])
}

// rawCodec names the codec of a file that begins with a start code, or returns "".
func rawCodec(head []byte) capture.Codec {
	rest := bytes.TrimLeft(head, "\x00")
	if len(head)-len(rest) < 2 || len(rest) == 0 || rest[0] != 1 {
		return ""
	}
	return nal.Sniff(rest[1:])
}
