package onvif

import (
	"cmp"
	"slices"
)

const (
	// detectorSide is what detectors scale a picture's longer side to: more pixels cost decoding and show no more.
	detectorSide = 640
	// detectorFPS is a camera's default rate of analysis.
	detectorFPS = 5
)

// cameras groups the profiles by the sensor or channel that they show.
func (v *visit) cameras(profiles []Profile) []Camera {
	cameras := []Camera{}
	var sources []string
	for _, p := range profiles {
		i := slices.Index(sources, p.source)
		if i < 0 {
			i, sources, cameras = len(sources), append(sources, p.source), append(cameras, Camera{})
		}
		cameras[i].Profiles = append(cameras[i].Profiles, p)
	}
	return slices.DeleteFunc(cameras, func(c Camera) bool {
		slices.SortStableFunc(c.Profiles, betterForDetection)
		best := c.Profiles[0]
		if !best.playable() {
			v.note("the view of profile " + best.Token + " is left out: " + cmp.Or(best.Error, "it sends "+best.Encoding))
		}
		return !best.playable()
	})
}

func (p Profile) playable() bool {
	return p.URL != "" && slices.Contains([]string{"H264", "H265", "HEVC", "JPEG", "MJPEG", ""}, p.Encoding)
}

func betterForDetection(a, b Profile) int {
	for _, wanted := range []func(Profile) bool{
		Profile.playable,
		Profile.largeEnough,
		func(p Profile) bool { return p.FPS == 0 || p.FPS >= detectorFPS },
		func(p Profile) bool { return p.Encoding != "JPEG" && p.Encoding != "MJPEG" },
		// A stream whose size is not stated is most often the main one, in H.265.
		func(p Profile) bool { return p.largeEnough() || p.Width == 0 },
	} {
		if order := trueFirst(wanted(a), wanted(b)); order != 0 {
			return order
		}
	}
	bySize := cmp.Compare(a.Width*a.Height, b.Width*b.Height)
	if !a.largeEnough() {
		bySize = -bySize
	}
	return cmp.Or(bySize, trueFirst(a.Encoding == "H264", b.Encoding == "H264"))
}

func (p Profile) largeEnough() bool { return max(p.Width, p.Height) >= detectorSide }
