// Package jpegscan finds whole JPEG pictures in a stream of bytes.
//
// It follows each picture's own markers and skips whatever lies between pictures. Cameras get multipart boundaries,
// lengths and line ends wrong in many ways, and none of them is needed.
package jpegscan

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// MaxPicture is the most bytes in one picture.
const MaxPicture = 32 << 20

const readSize = 64 << 10

// Markers, each of which follows a byte 0xFF.
const (
	firstFrame   = 0xC0
	huffman      = 0xC4
	arithmetic   = 0xCC
	lastFrame    = 0xCF
	firstRestart = 0xD0
	lastRestart  = 0xD7
	startOfImage = 0xD8
	endOfImage   = 0xD9
	startOfScan  = 0xDA
	fill         = 0xFF
)

// Start is how every picture begins.
const Start = "\xff\xd8\xff"

var (
	// ErrDamaged is in the chain of an error for one picture that was dropped. Next may be called again.
	ErrDamaged = errors.New("a JPEG picture is damaged")
	// ErrNoPicture is returned after MaxJunk bytes in which no picture starts.
	ErrNoPicture = errors.New("the data holds no JPEG picture")

	errCutOff    = fmt.Errorf("%w: it is cut off", ErrDamaged)
	errMalformed = fmt.Errorf("%w: its markers make no sense", ErrDamaged)
	errTooLarge  = fmt.Errorf("%w: it is over the limit of %d MiB", ErrDamaged, MaxPicture>>20)
)

// Scanner reads pictures one after another.
type Scanner struct {
	// MaxJunk is the most bytes skipped before a picture.
	MaxJunk int

	source io.Reader
	store  []byte
	data   []byte // the unconsumed part of store
}

// New returns a Scanner of source.
func New(source io.Reader) *Scanner { return &Scanner{source: source, MaxJunk: MaxPicture} }

// Next returns a picture, which the caller owns, as soon as its last byte has been read.
// The error is io.EOF if the source ends between pictures, and io.ErrUnexpectedEOF if it ends within one.
func (s *Scanner) Next() ([]byte, error) {
	if err := s.seekStart(); err != nil {
		return nil, err
	}
	end, err := s.walk()
	picture := s.data[:end]
	s.data = s.data[end:]
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.ErrUnexpectedEOF
	case err != nil:
		return nil, err
	}
	return bytes.Clone(picture), nil
}

func (s *Scanner) seekStart() error {
	for skipped := 0; skipped <= s.MaxJunk; {
		if at := bytes.Index(s.data, []byte(Start)); at >= 0 {
			s.data = s.data[at:]
			return nil
		}
		junk := max(0, len(s.data)-len(Start)+1)
		s.data, skipped = s.data[junk:], skipped+junk
		if err := s.read(); err != nil {
			return err
		}
	}
	return ErrNoPicture
}

// walk returns the end of the picture that data begins with, or with an error the place to search on from.
func (s *Scanner) walk() (int, error) {
	var framed, scanned bool
	for at := 2; ; {
		var err error
		if at, err = s.nextMarker(at); err != nil {
			return at, err
		}
		marker := s.data[at+1]
		isFrame := marker >= firstFrame && marker <= lastFrame && marker != huffman && marker != arithmetic
		switch {
		case marker == startOfImage:
			return at, errCutOff
		case marker == endOfImage && scanned:
			return at + 2, nil
		case marker == endOfImage, marker < firstFrame, isFrame && framed, marker == startOfScan && !framed:
			return at, errMalformed
		}
		framed, scanned = framed || isFrame, scanned || marker == startOfScan
		if at, err = s.skipSegment(at); err != nil {
			return at, err
		}
	}
}

// nextMarker passes over scan data, and over the stray bytes that some encoders leave between segments.
func (s *Scanner) nextMarker(at int) (int, error) {
	for at < MaxPicture {
		if found := bytes.IndexByte(s.data[at:], fill); found >= 0 {
			at += found
		} else {
			at = len(s.data)
		}
		if at+1 >= len(s.data) {
			if err := s.read(); err != nil {
				return at, err
			}
			continue
		}
		if next := s.data[at+1]; next != 0 && next != fill && (next < firstRestart || next > lastRestart) {
			return at, nil
		}
		at++
	}
	return at, errTooLarge
}

// skipSegment goes by the segment's length, so the markers of a thumbnail inside it are not seen.
func (s *Scanner) skipSegment(at int) (int, error) {
	for len(s.data) < at+4 {
		if err := s.read(); err != nil {
			return at, err
		}
	}
	end := at + 2 + int(binary.BigEndian.Uint16(s.data[at+2:]))
	for searched := at; ; {
		// If the picture was cut off in here, the length reaches into the next one.
		have := min(len(s.data), end+len(Start)-1)
		if next := nextPart(s.data[:have], searched); next >= 0 {
			return next, errCutOff
		}
		if have == end+len(Start)-1 {
			return end, nil
		}
		searched = max(at, have-len(Start))
		if err := s.read(); err != nil {
			return at, err
		}
	}
}

// nextPart finds a picture that starts right after a line of text and a blank line, as those of a multipart stream do.
func nextPart(data []byte, from int) int {
	for {
		found := bytes.Index(data[from:], []byte(Start))
		if found < 0 {
			return -1
		}
		before := data[:from+found]
		text := bytes.TrimRight(before, "\r\n")
		if last := text[len(text)-1]; last >= ' ' && last <= '~' && bytes.Count(before[len(text):], []byte("\n")) >= 2 {
			return len(before)
		}
		from += found + 1
	}
}

// read adds at least one byte to data, and keeps indices into it valid.
func (s *Scanner) read() error {
	if cap(s.data)-len(s.data) < readSize/4 {
		s.store = slices.Grow(s.store[:0], len(s.data)+readSize)
		s.data = append(s.store, s.data...)
	}
	n, err := io.ReadAtLeast(s.source, s.data[len(s.data):cap(s.data)], 1)
	s.data = s.data[:len(s.data)+n]
	return err
}
