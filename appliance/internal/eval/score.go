package eval

import (
	"cmp"
	"slices"
)

// recallPoints is how many levels of recall, from 0 to 1, precision is averaged over.
const recallPoints = 101

// Accuracy is a model's score, in fractions. A value that nothing defines is nil.
type Accuracy struct {
	MAP       float64  `json:"map"`
	MAP50     float64  `json:"map50"`
	MAP75     float64  `json:"map75"`
	MAPSmall  *float64 `json:"map_small"`
	MAPMedium *float64 `json:"map_medium"`
	MAPLarge  *float64 `json:"map_large"`
	Counts
	Classes []Class `json:"classes"`
}

// Counts are taken at the working confidence and an IoU of 0.5.
type Counts struct {
	Objects        int      `json:"objects"`
	TruePositives  int      `json:"true_positives"`
	FalsePositives int      `json:"false_positives"`
	Precision      *float64 `json:"precision"`
	Recall         *float64 `json:"recall"`
}

// Class is one class's score. One with no objects has no AP, and is in no mean.
type Class struct {
	Name string   `json:"name"`
	AP   *float64 `json:"ap"`
	AP50 *float64 `json:"ap50"`
	Counts
}

// accuracy covers the classes that have a name.
func (s scorer) accuracy(names []string, workingConfidence float64) (a Accuracy) {
	var bySize [len(sizes)][]float64
	var loose, strict []float64
	for class, t := range s {
		if names[class] == "" {
			continue
		}
		slices.SortStableFunc(t.outcomes, func(a, b outcome) int { return cmp.Compare(b.score, a.score) })
		c := Class{Name: names[class], Counts: t.count(workingConfidence)}
		for size, objects := range t.objects {
			if objects == 0 {
				continue
			}
			byOverlap := make([]float64, overlapCount)
			for step := range byOverlap {
				byOverlap[step] = t.averagePrecision(size, step)
			}
			bySize[size] = append(bySize[size], *mean(byOverlap))
			if size == allSizes {
				c.AP, c.AP50 = mean(byOverlap), &byOverlap[at50]
				loose, strict = append(loose, byOverlap[at50]), append(strict, byOverlap[at75])
			}
		}
		a.Classes = append(a.Classes, c)
		a.Counts = newCounts(a.Objects+c.Objects, a.TruePositives+c.TruePositives, a.FalsePositives+c.FalsePositives)
	}
	if len(loose) > 0 {
		a.MAP, a.MAP50, a.MAP75 = *mean(bySize[allSizes]), *mean(loose), *mean(strict)
	}
	a.MAPSmall, a.MAPMedium, a.MAPLarge = mean(bySize[small]), mean(bySize[medium]), mean(bySize[large])
	return a
}

// averagePrecision needs the outcomes best first.
func (t tally) averagePrecision(size, step int) float64 {
	var precisions []float64 // at each object found
	counted := 0
	for _, o := range t.outcomes {
		if o.ignored[size]>>step&1 == 0 {
			counted++
		}
		if o.right[size]>>step&1 == 1 {
			precisions = append(precisions, float64(len(precisions)+1)/float64(counted))
		}
	}
	// Going down in recall, each point takes the best precision at that recall or more.
	sum, best, found := 0.0, 0.0, len(precisions)
	for point := recallPoints - 1; point >= 0; point-- {
		for ; found > 0 && float64(found)/float64(t.objects[size]) >= linspace(0, 1, recallPoints, point); found-- {
			best = max(best, precisions[found-1])
		}
		sum += best
	}
	return sum / recallPoints
}

func (t tally) count(confidence float64) Counts {
	right, wrong := 0, 0
	for _, o := range t.outcomes {
		switch {
		case o.score <= confidence || o.ignored[allSizes]>>at50&1 == 1:
		case o.right[allSizes]>>at50&1 == 1:
			right++
		default:
			wrong++
		}
	}
	return newCounts(t.objects[allSizes], right, wrong)
}

func newCounts(objects, right, wrong int) Counts {
	return Counts{objects, right, wrong, share(float64(right), right+wrong), share(float64(right), objects)}
}

func mean(values []float64) *float64 {
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return share(sum, len(values))
}

func share(part float64, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(part / float64(whole))
}
