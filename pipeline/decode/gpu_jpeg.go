package decode

import (
	"bytes"
	"encoding/binary"

	"gantry/pipeline/internal/native/jpeg"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// Below this a picture is decoded on the CPU sooner than it is handed over; above it, it would crowd out many frames.
const (
	leastGPUPixels = 320 * 200
	mostGPUPixels  = 4096 * 3072
)

// Image is the package's Image, on the card where that is faster. When the card has enough to do, idle cores help.
// A zero Fit asks for libjpeg's exact pixels, and always gets the CPU.
func (g *GPU) Image(data []byte, pool *tensor.Pool, fit Fit) (*vision.Picture, error) {
	if g == nil {
		return Image(data, pool, fit)
	}
	if job := g.jpegJob(data, fit); job == nil {
		g.cores <- struct{}{}
	} else if g.jpegs.submit(job, g.cores) {
		if <-job.done; job.picture != nil {
			g.jpegsOnGPU.Add(1)
			return job.picture, nil
		}
		g.cores <- struct{}{} // the CPU says what is wrong with it, if anything is
	}
	defer func() { <-g.cores }()
	g.jpegsOnCPU.Add(1)
	return Image(data, pool, fit)
}

// jpegJob returns nil for a picture that is not for the card.
func (g *GPU) jpegJob(data []byte, fit Fit) *jpegJob {
	if fit == (Fit{}) {
		return nil
	}
	job := newJPEGJob(data)
	if job == nil || g.startJPEG() != nil {
		return nil
	}
	return job
}

// jpegJob is one picture for nvJPEG. After done, picture is nil if it failed.
type jpegJob struct {
	file    []byte
	layout  vision.Layout
	size    int
	done    chan struct{}
	picture *vision.Picture
}

func newJPEGJob(data []byte) *jpegJob {
	file := plainBaseline(data)
	if file == nil {
		return nil
	}
	frame, err := jpeg.Describe(file, 1)
	if pixels := frame.Width * frame.Height; err != nil || frame.Color != jpeg.YCbCr || pixels < leastGPUPixels || pixels > mostGPUPixels {
		return nil
	}
	job := &jpegJob{file: file, layout: fullSize(frame.Width, frame.Height, exifOrientation(jpegEXIF(file))), done: make(chan struct{})}
	job.layout.Color = vision.BT601Full
	const pitchStep, rowStep = 256, 16
	for i, p := range frame.Planes {
		pitch := ((frame.Width+p.SubX-1)/p.SubX + pitchStep - 1) / pitchStep * pitchStep
		job.layout.Planes[i] = vision.Plane{Offset: job.size, Pitch: pitch, Step: 1, SubX: p.SubX, SubY: p.SubY}
		job.size += pitch * ((frame.Height + rowStep - 1) / rowStep * rowStep / p.SubY)
	}
	return job
}

// plainBaseline returns the JPEG up to its end marker if it is what nearly every camera sends: one baseline scan of
// three components in 4:2:0, 4:2:2 or 4:4:4, with its own Huffman tables and nothing irregular. Otherwise it returns nil.
// A hardware decoder does not report what it cannot read, so anything doubtful is left to libjpeg.
func plainBaseline(data []byte) []byte {
	const baseline, huffmanTables, quantTables, restartInterval, startOfScan, firstApp = 0xc0, 0xc4, 0xdb, 0xdd, 0xda, 0xe0
	if !bytes.HasPrefix(data, []byte(jpegSignature)) {
		return nil
	}
	var sampled, hasTables bool
	for at := len(jpegSignature); at+4 <= len(data) && data[at] == 0xff; {
		marker, end := data[at+1], at+2+int(binary.BigEndian.Uint16(data[at+2:]))
		if end > len(data) || end < at+4 {
			return nil
		}
		switch body := data[at+4 : end]; {
		case marker == baseline:
			sampled = len(body) == 15 && bytes.IndexByte([]byte{0x11, 0x21, 0x22}, body[7]) >= 0 && body[10] == 0x11 && body[13] == 0x11
		case marker == huffmanTables:
			hasTables = true
		case marker == startOfScan:
			if length := scanLength(data[end:]); sampled && hasTables && len(body) == 10 && length > 0 {
				return data[:end+length]
			}
			return nil
		case marker == 0xff || marker < firstApp && marker != quantTables && marker != restartInterval:
			return nil
		}
		at = end
	}
	return nil
}

// scanLength counts the bytes up to and with the end marker, or is 0 if another marker or the data's end comes first.
func scanLength(scan []byte) int {
	const firstRestart, lastRestart, endOfImage = 0xd0, 0xd7, 0xd9
	restart := byte(firstRestart)
	for at := 0; ; at += 2 {
		skipped := bytes.IndexByte(scan[at:], 0xff)
		if at += skipped; skipped < 0 || at+1 == len(scan) {
			return 0
		}
		switch scan[at+1] {
		case 0:
		case restart:
			restart = firstRestart + (restart+1)%(lastRestart-firstRestart+1)
		case endOfImage:
			return at + 2
		default:
			return 0
		}
	}
}
