package view

import "time"

const (
	// pitchDark is the level below which nothing can be made out, however slowly the light went.
	pitchDark = 26
	// dim is the mean level above which no fall of light is a fault.
	dim = 50
	// adaptation is about how long it takes for a change of light to become the usual level.
	adaptation = 10 * time.Second
)

// light is how bright a picture is.
type light struct {
	Mean float32
	// Bright is the level that a twentieth of the picture reaches. A lamp or an on-screen clock is smaller than that.
	Bright float32
	// Black is the share of the picture that is cut off at black.
	Black float32
}

func lightOf(luma *grid) light {
	var counts [256]int16
	var l light
	for _, level := range luma {
		counts[uint8(level)]++
		l.Mean += level / cells
	}
	for level, above := 255, 0; above < cells/20; level-- {
		above += int(counts[level])
		l.Bright = float32(level)
	}
	for _, count := range counts[:8] {
		l.Black += float32(count) / cells
	}
	return l
}

// fellFrom says whether most of the usual light has gone. A cover that leaves part of the picture lit is not that.
func (l light) fellFrom(usual light) bool {
	crushed := l.Black > usual.Black+0.4
	return l.Bright < 0.6*usual.Bright && (l.Mean < dim && l.Mean < 0.29*usual.Mean || crushed)
}

// follow moves the usual light towards the present one, so that dusk is never a fall.
func (l *light) follow(now light, elapsed time.Duration) {
	share := float32(elapsed) / float32(elapsed+adaptation)
	if l.Mean == 0 {
		share = 1
	}
	l.Mean += share * (now.Mean - l.Mean)
	l.Bright += share * (now.Bright - l.Bright)
	l.Black += share * (now.Black - l.Black)
}
