package track

import (
	"math"
	"slices"
)

// matcher solves a sparse assignment problem by shortest augmenting paths. Rows are tracks and columns are sightings.
// Each row has a further column of its own at no cost, which stands for no match; so real offers cost less than 0.
type matcher struct {
	sightings int
	offers    []offer
	rows      []row
	columns   []column
	// reached lists the columns that the present search has met.
	reached []int
}

type offer struct {
	column int
	cost   float64
	guess  guess
}

type row struct {
	start, end int // of its offers
	taken      int // the offer that it holds
}

type column struct {
	owner int // a row, or -1
	price float64
	// In a search, the column is at distance by the offer via of the row from.
	distance  float64
	from, via int
	settled   bool
}

func (m *matcher) reset(sightings int) {
	m.sightings, m.offers, m.rows = sightings, m.offers[:0], m.rows[:0]
}

// offer adds a choice to the row being built.
func (m *matcher) offer(sighting int, cost float64, guess guess) {
	m.offers = append(m.offers, offer{sighting, cost, guess})
}

func (m *matcher) endRow() {
	start := 0
	if len(m.rows) > 0 {
		start = m.rows[len(m.rows)-1].end
	}
	m.offers = append(m.offers, offer{column: m.sightings + len(m.rows)})
	m.rows = append(m.rows, row{start: start, end: len(m.offers)})
}

func (m *matcher) pairOf(row int) pair {
	if o := m.offers[m.rows[row].taken]; o.column < m.sightings {
		return pair{o.column, o.guess}
	}
	return pair{sighting: -1}
}

func (m *matcher) solve() {
	count := m.sightings + len(m.rows)
	m.columns = slices.Grow(m.columns[:0], count)[:count]
	for i := range m.columns {
		m.columns[i] = column{owner: -1, distance: math.Inf(1)}
	}
	for i := range m.rows {
		m.place(i)
	}
}

// place gives a row a column, and moves earlier rows along the cheapest path that frees one.
func (m *matcher) place(first int) {
	m.reached = m.reached[:0]
	m.reach(first, 0)
	end := m.settleNearest()
	for end.owner >= 0 {
		m.reach(end.owner, end.distance-(m.offers[m.rows[end.owner].taken].cost-end.price))
		end = m.settleNearest()
	}
	length := end.distance
	for c := end; ; {
		r := &m.rows[c.from]
		freed := &m.columns[m.offers[r.taken].column]
		c.owner, r.taken = c.from, c.via
		if c.from == first {
			break
		}
		c = freed
	}
	for _, i := range m.reached {
		c := &m.columns[i]
		if c.settled {
			c.price += c.distance - length
		}
		c.distance, c.settled = math.Inf(1), false
	}
}

func (m *matcher) reach(from int, base float64) {
	for i := m.rows[from].start; i < m.rows[from].end; i++ {
		o := m.offers[i]
		c := &m.columns[o.column]
		if distance := base + o.cost - c.price; !c.settled && distance < c.distance {
			if math.IsInf(c.distance, 1) {
				m.reached = append(m.reached, o.column)
			}
			c.distance, c.from, c.via = distance, from, i
		}
	}
}

// settleNearest always finds a column, as the first row's own is free.
func (m *matcher) settleNearest() *column {
	var nearest *column
	for _, i := range m.reached {
		if c := &m.columns[i]; !c.settled && (nearest == nil || c.distance < nearest.distance) {
			nearest = c
		}
	}
	nearest.settled = true
	return nearest
}
