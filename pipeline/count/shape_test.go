package count

import (
	"fmt"
	"math"
	"strings"
	"testing"
)

func circle(points int) (p Polygon) {
	for i := range points {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(points))
		p = append(p, Point{0.5 + cos/2, 0.5 + sin/2})
	}
	return p
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		shape interface{ Check() error }
		want  string
	}{
		"whole picture":      {Polygon{{0, 0}, {1, 0}, {1, 1}, {0, 1}}, "<nil>"},
		"closed":             {Polygon{{0, 0}, {0, 1}, {1, 1}, {0, 0}}, "<nil>"},
		"a point twice":      {Polygon{{0, 0}, {1, 0}, {1, 0}, {1, 1}}, "<nil>"},
		"points along edges": {Polygon{{0.1, 0.1}, {0.2, 0.2}, {0.3, 0.3}, {0.7, 0.7}, {0.1, 0.9}}, "<nil>"},
		"concave":            {Polygon{{0, 0}, {0.3, 0}, {0.3, 0.5}, {0.6, 0.5}, {0.6, 0}, {1, 0}, {1, 1}, {0, 1}}, "<nil>"},
		"most points":        {circle(maxPoints), "<nil>"},
		"too many":           {circle(maxPoints + 1), "use at most 256"},
		"none":               {Polygon{}, "has 0 points, needs at least 3"},
		"two and the first":  {Polygon{{0, 0}, {1, 1}, {0, 0}}, "has 2 different points"},
		"pixels":             {Polygon{{0, 0}, {640, 0}, {640, 360}}, "[640, 0] is outside 0 to 1; pixels? divide by"},
		"a little out":       {Polygon{{0, 0}, {1.1, 0}, {1, 1}}, "use fractions"},
		"not a number":       {Polygon{{0, 0}, {math.NaN(), 0}, {1, 1}}, "use fractions"},
		"bow tie":            {Polygon{{0, 0}, {1, 1}, {1, 0}, {0, 1}}, "crosses itself: the edge from [0, 0] to [1, 1] meets that from [1, 0] to [0, 1]"},
		"crosses at a point": {Polygon{{0, 0}, {0.5, 0.5}, {1, 1}, {1, 0}, {0.5, 0.5}, {0, 1}}, "crosses itself"},
		"in line":            {Polygon{{0.1, 0.1}, {0.2, 0.2}, {0.7, 0.7}}, "no area"},
		"line":               {Line{From: Point{0.5, 1}, To: Point{0.5, 0}}, "<nil>"},
		"line in pixels":     {Line{From: Point{0.5, 1}, To: Point{320, 0}}, "pixels?"},
		"line of one point":  {Line{From: Point{0.5, 1}, To: Point{0.5, 1}}, "no length"},
	} {
		if got := fmt.Sprint(c.shape.Check()); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
