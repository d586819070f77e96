package track

import "math"

// labelMemory is the seconds in which a vote for a label fades to about a third.
const labelMemory = 5.0

// labels are the candidates for an object's label. The first is the one in force.
type labels [3]vote

type vote struct {
	label   string
	classID int
	weight  float64
}

func (l *labels) has(label string) bool {
	return l[0].label == label || l[1].label == label || l[2].label == label
}

// add counts a sighting that comes some seconds after the last.
func (l *labels) add(s *sighting, seconds float64) {
	keep := math.Exp(-min(seconds, 1) / labelMemory)
	place := -1
	for i := range l {
		l[i].weight *= keep
		if place < 0 && l[i].label == s.detection.Label {
			place = i
		}
	}
	if place < 0 {
		if place = 1; l[2].weight < l[1].weight {
			place = 2
		}
		l[place] = vote{label: s.detection.Label, classID: s.detection.ClassID}
	}
	l[place].weight += s.score
	// The margin keeps a label that flickers evenly from changing with every frame.
	if l[place].weight > 1.5*l[0].weight {
		l[0], l[place] = l[place], l[0]
	}
}
