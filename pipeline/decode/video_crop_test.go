package decode_test

import (
	"testing"

	"gantry/pipeline/decode"
	"gantry/pipeline/tensor"
	"gantry/pipeline/vision"
)

// The rows below the display size are made green here, as a camera's can be.
func TestV4RowsBeyondTheDisplaySizeAreNotShown(t *testing.T) {
	clip := encodeClip(t, "color=0x808080:s=1920x1080,pad=1920:1088:color=0x00FF00", 1, "qp=1", "-preset ultrafast -bsf:v h264_metadata=crop_bottom=8")
	got := decodeClip(t, clipPackets(clip), decode.VideoOptions{})
	if len(got.frames) != 1 {
		t.Fatalf("%d frames, errors %v", len(got.frames), got.errs)
	}
	frame := got.frames[0]
	pixels, err := tensor.View(tensor.Wrap(frame.pixels), tensor.Uint8, int64(len(frame.pixels)))
	if err != nil {
		t.Fatal(err)
	}
	shown := (&vision.Picture{Layout: frame.layout, Pixels: pixels}).RGBA()
	if size := shown.Rect.Size(); size.X != 1920 || size.Y != 1080 || frame.layout.SourceHeight != 1080 {
		t.Fatalf("the picture is %v, of %d rows", size, frame.layout.SourceHeight)
	}
	for y := range 1080 {
		if c := shown.RGBAAt(960, y); min(c.R, c.G, c.B) < 0x78 || max(c.R, c.G, c.B) > 0x88 {
			t.Fatalf("row %d is %v, not grey", y, c)
		}
	}
}
