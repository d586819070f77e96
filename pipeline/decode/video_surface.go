package decode

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"gantry/pipeline/internal/native/avcodec"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// pixelFormat is a planar format with one component or three.
type pixelFormat struct {
	subX, subY int
	depth      int  // bits in a sample; more than 8 take two bytes, low one first
	rgb        bool // the planes are green, blue, red
	grey       bool // there is only luma
}

// parsePixelFormat reads FFmpeg's names, such as yuv420p, yuvj422p, gbrp10le and gray10le.
func parsePixelFormat(name string) (pixelFormat, error) {
	family, depth, _ := strings.Cut(strings.Replace(strings.Replace(name, "yuvj", "yuv", 1), "gray", "grayp", 1), "p")
	format, known := map[string]pixelFormat{
		"yuv420": {subX: 2, subY: 2}, "yuv422": {subX: 2, subY: 1}, "yuv444": {subX: 1, subY: 1},
		"gbr": {subX: 1, subY: 1, rgb: true}, "gray": {subX: 2, subY: 2, grey: true},
	}[family]
	format.depth = 8
	if depth != "" {
		format.depth, _ = strconv.Atoi(strings.TrimSuffix(depth, "le")) // 0 if malformed, which is refused next
	}
	if !known || format.depth < 8 || format.depth > 16 {
		return format, fmt.Errorf("video has pixel format %q; encode it as yuv420p", name)
	}
	return format, nil
}

// videoSurface holds a frame in libavcodec's memory, and copies it only when it is wanted.
type videoSurface struct {
	frame   *avcodec.Frame
	options VideoOptions
}

func (s *videoSurface) Release() { s.frame.Free() }

func (s *videoSurface) Picture(Fit) (*vision.Picture, error) {
	format, err := parsePixelFormat(s.frame.Format())
	if err != nil {
		return nil, err
	}
	width, height := s.frame.Size()
	chromaWidth, chromaHeight := (width+format.subX-1)/format.subX, (height+format.subY-1)/format.subY
	luma := vision.Plane{Pitch: width, Step: 1, SubX: 1, SubY: 1}
	first := vision.Plane{Offset: width * height, Pitch: chromaWidth, Step: 1, SubX: format.subX, SubY: format.subY}
	second := first
	second.Offset += chromaWidth * chromaHeight

	pixels, err := tensor.New(s.options.Pool, tensor.Uint8, int64(second.Offset+chromaWidth*chromaHeight))
	if err != nil {
		return nil, err
	}
	s.copyPlane(0, pixels.Bytes()[:first.Offset], width, format.depth)
	if format.grey { // as neutral chroma, so that the range still applies
		for i, chroma := 0, pixels.Bytes()[first.Offset:]; i < len(chroma); i++ {
			chroma[i] = 128
		}
	} else {
		s.copyPlane(1, pixels.Bytes()[first.Offset:second.Offset], chromaWidth, format.depth)
		s.copyPlane(2, pixels.Bytes()[second.Offset:], chromaWidth, format.depth)
	}

	layout := vision.Layout{Width: width, Height: height, SourceWidth: width, SourceHeight: height, Orientation: 1,
		Color: videoColor(s.frame.Matrix(), s.frame.FullRange(), s.options.Range), Planes: [3]vision.Plane{luma, first, second}}
	if format.rgb {
		layout.Color, layout.Planes = vision.RGB, [3]vision.Plane{second, luma, first}
	}
	return &vision.Picture{Layout: layout, Pixels: pixels}, nil
}

func (s *videoSurface) copyPlane(plane int, to []byte, width, depth int) {
	for y := range len(to) / width {
		row := to[y*width:][:width]
		if depth == 8 {
			copy(row, s.frame.Row(plane, y, width))
			continue
		}
		wide, shift := s.frame.Row(plane, y, 2*width), depth-8
		for x := range row {
			row[x] = byte(min((uint32(binary.LittleEndian.Uint16(wide[2*x:]))+1<<(shift-1))>>shift, 255))
		}
	}
}
