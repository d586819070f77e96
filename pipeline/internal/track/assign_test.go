package track

import (
	"math"
	"math/rand/v2"
	"testing"
)

// cheapest tries every assignment. A cost of 0 stands for no offer.
func cheapest(costs [][]float64, used uint) float64 {
	if len(costs) == 0 {
		return 0
	}
	best := cheapest(costs[1:], used)
	for column, cost := range costs[0] {
		if used&(1<<column) == 0 {
			best = min(best, cost+cheapest(costs[1:], used|1<<column))
		}
	}
	return best
}

func TestMatcherFindsTheCheapestAssignment(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m matcher
	for range 1000 {
		costs, columns := make([][]float64, random.IntN(7)), random.IntN(6)
		m.reset(columns)
		for row := range costs {
			costs[row] = make([]float64, columns)
			for column := range columns {
				if random.IntN(3) > 0 {
					costs[row][column] = -float64(1+random.IntN(20)) / 3
					m.offer(column, costs[row][column], steady)
				}
			}
			m.endRow()
		}
		m.solve()
		total, used := 0.0, map[int]bool{}
		for row := range costs {
			if column := m.pairOf(row).sighting; column >= 0 {
				if used[column] {
					t.Fatalf("%v: column %d is used twice", costs, column)
				}
				total, used[column] = total+costs[row][column], true
			}
		}
		if want := cheapest(costs, 0); math.Abs(total-want) > 1e-9 {
			t.Fatalf("%v: the total is %g, want %g", costs, total, want)
		}
	}
}
