package builtin

import (
	"math"

	"gantry/pipeline/internal/steps"
)

// place says where an upright picture of the given size goes in the network's input.
// The order of the arithmetic, and rounding halves to even, are those of the Python that the networks were trained with.
func (n Network) place(width, height int) steps.Geometry {
	g := steps.Geometry{SourceWidth: width, SourceHeight: height}
	if n.Fit == FitResize {
		if width < height {
			g.Width, g.Height = n.resizedEdges(width, height)
		} else {
			g.Height, g.Width = n.resizedEdges(height, width)
		}
		g.InputWidth, g.InputHeight = g.Width, g.Height
		return g
	}
	scale := min(float64(n.Width)/float64(width), float64(n.Height)/float64(height))
	g.Width = max(1, int(math.RoundToEven(float64(width)*scale)))
	g.Height = max(1, int(math.RoundToEven(float64(height)*scale)))
	padX, padY := n.Width-g.Width, n.Height-g.Height
	if n.Stride > 0 {
		padX, padY = padX%n.Stride, padY%n.Stride
	}
	g.InputWidth, g.InputHeight = g.Width+padX, g.Height+padY
	g.Left, g.Top = padX/2, padY/2
	return g
}

func (n Network) resizedEdges(short, long int) (newShort, newLong int) {
	exact := float64(n.Height)
	if float64(long)/float64(short)*exact > float64(n.Width) {
		exact = float64(n.Width*short) / float64(long)
	}
	newShort = int(math.RoundToEven(exact))
	// The transformers library keeps a picture whose short edge is right. A very thin one could stay far too long.
	if newShort == short && long <= n.Width+n.Width/100 {
		return short, long
	}
	return max(1, newShort), max(1, int(exact*float64(long)/float64(short)))
}
