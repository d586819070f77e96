package rtpjpeg

import (
	"fmt"
	"image"
)

const (
	wayOut = "set this stream to H.264 in the camera, or use its MJPEG URL over HTTP"

	sizeWrap = 256 * blockSide // the header holds an eighth of each side in one byte
	maxSide  = 4 * sizeWrap
	// maxPadding is how many units of a scan may really be filler after its end.
	maxPadding = 4
)

// layout is how a scan is cut into units, which are T.81's minimum coded units.
type layout struct {
	size     image.Point
	lumaRows int // of blocks in a unit: 1 for 4:2:2 and 2 for 4:2:0
	interval int // units between restart markers, or 0
}

func (l layout) grid(size image.Point) (columns, rows int) {
	width, height := 2*blockSide, l.lumaRows*blockSide
	return (size.X + width - 1) / width, (size.Y + height - 1) / height
}

// fits allows for an encoder that works in rows of 16, and so makes 1088 lines of 1080.
func (l layout) fits(size image.Point, units int) bool {
	columns, rows := l.grid(size)
	extra := units - columns*rows
	return columns*rows > 0 && (extra >= 0 && extra <= min(maxPadding, rows-1) || extra == columns)
}

// prove returns the layout that a scan really has. For a side over 2040, cameras state 0 or the low bits, and a
// decoder would make a scrambled picture of that without complaint.
func prove(stated layout, described image.Point, scan []byte) (layout, error) {
	units, interval := countUnits(scan, stated.lumaRows)
	proven := layout{lumaRows: stated.lumaRows, interval: interval} // some senders leave the interval out
	agrees := func(stated, described int) bool {
		return stated == 0 || max(stated-described%sizeWrap, described%sizeWrap-stated) < blockSide
	}
	switch {
	case agrees(stated.size.X, described.X) && agrees(stated.size.Y, described.Y) && stated.fits(described, units):
		proven.size = described
		return proven, nil
	case stated.fits(stated.size, units):
		proven.size = stated.size
		return proven, nil
	}
	matches := 0
	for width := stated.size.X; width <= maxSide; width += sizeWrap {
		for height := stated.size.Y; height <= maxSide; height += sizeWrap {
			if columns, rows := stated.grid(image.Pt(width, height)); units > 0 && columns*rows == units {
				proven.size, matches = image.Pt(width, height), matches+1
			}
		}
	}
	if matches != 1 {
		return layout{}, fmt.Errorf("%w: its data does not fit the size that it states, %dx%d; choose a size up to 2040x2040, %s",
			ErrUnusable, stated.size.X, stated.size.Y, wayOut)
	}
	return proven, nil
}
