package infer

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"
)

// defaultMaxQueueSize limits a level whose policy does not, and the cameras' line.
const defaultMaxQueueSize = 4096

// line is a list of jobs, linked through the jobs themselves so that any of them can leave at no cost.
type line struct {
	first, last *job
	length      int
}

func (l *line) push(j *job) {
	j.line, j.previous, j.next = l, l.last, nil
	if l.last == nil {
		l.first = j
	} else {
		l.last.next = j
	}
	l.last = j
	l.length++
}

func (l *line) remove(j *job) {
	if j.previous == nil {
		l.first = j.next
	} else {
		j.previous.next = j.next
	}
	if j.next == nil {
		l.last = j.previous
	} else {
		j.next.previous = j.previous
	}
	j.line, j.previous, j.next = nil, nil, nil
	l.length--
}

// level holds the API's requests of one priority.
type level struct {
	number        uint64
	policy        QueuePolicy
	timely, tardy line // tardy ones have passed a DELAY timeout
}

func (l *level) length() int { return l.timely.length + l.tardy.length }

func (l *level) postpone(j *job) {
	j.line.remove(j)
	l.tardy.push(j)
}

// queue holds the jobs that wait for an instance.
type queue struct {
	model                    string
	levelCount, defaultLevel uint64
	defaultPolicy            QueuePolicy
	policies                 map[uint64]QueuePolicy

	live    line
	begun   line     // API requests between two of their slices
	levels  []*level // only those with jobs, since a config may allow 2^64; the most urgent first
	spare   *level   // the last to fall empty
	waiting int      // in all levels
}

func newQueue(config BatcherConfig) queue {
	q := queue{model: config.Name, levelCount: config.PriorityLevels, defaultPolicy: config.Queue}
	if q.levelCount > 0 {
		q.defaultLevel, q.policies = config.DefaultPriority, maps.Clone(config.LevelQueues)
	}
	return q
}

func (q *queue) hasAPI() bool { return q.waiting+q.begun.length > 0 }

func (q *queue) empty() bool { return q.live.length == 0 && !q.hasAPI() }

// add returns how long the job may wait, or 0 for no limit.
func (q *queue) add(j *job) (time.Duration, error) {
	if j.request.Live {
		if q.live.length >= defaultMaxQueueSize {
			return 0, q.fullError(q.live.length)
		}
		q.live.push(j)
		return 0, nil
	}
	l := q.levelFor(j.request.Priority)
	if l.length() >= cmp.Or(l.policy.MaxSize, defaultMaxQueueSize) {
		return 0, q.fullError(l.length())
	}
	j.level = l
	l.timely.push(j)
	q.waiting++
	return l.policy.timeoutFor(j.request.Timeout), nil
}

func (q *queue) fullError(length int) error {
	return Errorf(ErrUnavailable, "Exceeds maximum queue size: %d requests wait for model '%s'; try again later", length, q.model)
}

// levelFor adds the level if it has no jobs yet.
func (q *queue) levelFor(priority uint64) *level {
	if priority == 0 || priority > q.levelCount {
		priority = q.defaultLevel
	}
	at := q.find(priority)
	if at < len(q.levels) && q.levels[at].number == priority {
		return q.levels[at]
	}
	l := q.spare
	if q.spare = nil; l == nil {
		l = &level{}
	}
	var own bool
	if l.policy, own = q.policies[priority]; !own {
		l.policy = q.defaultPolicy
	}
	l.number = priority
	q.levels = slices.Insert(q.levels, at, l)
	return l
}

func (q *queue) find(number uint64) int {
	return sort.Search(len(q.levels), func(i int) bool { return q.levels[i].number >= number })
}

func (q *queue) remove(j *job) {
	j.line.remove(j)
	l := j.level
	if l == nil {
		return
	}
	j.level = nil
	q.waiting--
	if l.length() == 0 {
		at := q.find(l.number)
		q.levels, q.spare = slices.Delete(q.levels, at, at+1), l
	}
}

// any returns one of the jobs, or nil if there is none.
func (q *queue) any() *job { return cmp.Or(q.live.first, q.begun.first, q.firstFrom(0)) }

// firstFrom is the first job of the level at that place, or nil past the last level.
func (q *queue) firstFrom(at int) *job {
	if at >= len(q.levels) {
		return nil
	}
	return cmp.Or(q.levels[at].timely.first, q.levels[at].tardy.first)
}

// after is the job that is served next after j: in its line, and for the API on through the levels.
func (q *queue) after(j *job) *job {
	switch l := j.level; {
	case j.next != nil || l == nil:
		return j.next
	case j.line == &l.timely && l.tardy.first != nil:
		return l.tardy.first
	default:
		return q.firstFrom(q.find(l.number) + 1)
	}
}
