package track

import "math"

const (
	// These many tracks vote on a jump of the whole picture.
	leastVoters, mostVoters = 3, 12
	// proposers is how many of them name the jumps to vote on, which bounds the work.
	proposers = 3
)

const (
	// majority is the share of the votes that settles it.
	majority = 0.6
	// longestJump is in sizes.
	longestJump = 1.5
)

// voteOnJump finds a jump of the picture that puts most tracks on a sighting, if they are not on one as they are.
// Matched one by one after such a jump, the people in a crowd would each take their neighbour's box.
func (t *Tracker) voteOnJump() (jump [2]float64, found bool) {
	var room [mostVoters]*track
	voters := room[:0]
	for i := 0; i < len(t.tracks) && len(voters) < mostVoters; i++ {
		if k := &t.tracks[i]; k.hits >= knownHits && k.misses == 0 && !k.adrift {
			voters = append(voters, k)
		}
	}
	if len(voters) < leastVoters {
		return jump, false
	}
	enough, best := majority*float64(len(voters)), t.support(voters, jump)
	if best >= enough {
		return jump, false
	}
	// One vote is the proposer's own.
	best = max(best+1, enough)
	for i := range proposers {
		k := voters[i*len(voters)/proposers]
		for j := range t.sightings {
			proposal := [2]float64{t.sightings[j].x - k.x.at, t.sightings[j].y - k.y.at}
			length := (square(proposal[0]) + square(proposal[1])) / square(longestJump*k.box().size())
			if length > 1 {
				continue
			}
			if votes := t.support(voters, proposal) - length; votes > best {
				best, jump, found = votes, proposal, true
			}
		}
	}
	return jump, found
}

// support gives each voter up to one vote, by how well a sighting fits it after a jump.
func (t *Tracker) support(voters []*track, jump [2]float64) (votes float64) {
	for _, k := range voters {
		noise := square(centreNoise * k.box().size())
		x, y, wx, wy := k.x.at+jump[0], k.y.at+jump[1], 1/(k.x.variance+noise), 1/(k.y.variance+noise)
		nearest := math.Inf(1)
		for j := range t.sightings {
			s := &t.sightings[j]
			if distance := square(s.x-x)*wx + square(s.y-y)*wy + square((s.logH-k.logH.at)/(2*heightNoise)); distance < nearest {
				nearest = distance
			}
		}
		votes += max(1-nearest/gate, 0)
	}
	return votes
}
