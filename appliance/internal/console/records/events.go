package records

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"gantry/appliance/internal/console/reply"
	"gantry/appliance/internal/feed"
)

const (
	defaultLimit = 100
	maxLimit     = 1000
	timeLayout   = "2006-01-02T15:04:05.000Z"
)

// eventsPage is the answer of GET /v1/events. Its JSON is public.
type eventsPage struct {
	Schema       int      `json:"schema"`
	Events       []listed `json:"events"`
	BlindAtStart []listed `json:"blind_at_start"`
	// Older is nil if no more events pass the filter.
	Older  *string `json:"older"`
	Newest string  `json:"newest"`
	// KeptSince is nil for an empty store.
	KeptSince *string `json:"kept_since"`
}

// listed is an event's published JSON, with two more members.
type listed struct {
	event        feed.Event
	Cursor       string   `json:"cursor"`
	EvidenceGone []string `json:"evidence_gone,omitempty"`
}

func (l listed) MarshalJSON() ([]byte, error) {
	type members listed
	published, err := l.event.MarshalJSON()
	if err != nil {
		return nil, err
	}
	more, err := json.Marshal(members(l))
	if err != nil {
		return nil, err
	}
	return slices.Concat(published[:len(published)-1], []byte(","), more[1:]), nil
}

// cursor is a place in the store. It holds the epoch, since a new store numbers its places afresh.
type cursor struct {
	epoch    string
	position uint64
}

func (c cursor) String() string { return c.epoch + "." + strconv.FormatUint(c.position, 10) }

func (q *query) cursor(key string) cursor {
	text := q.text(key)
	if text == "" {
		return cursor{}
	}
	epoch, number, _ := strings.Cut(text, ".")
	position, err := strconv.ParseUint(number, 10, 63)
	if err != nil || epoch == "" {
		q.fail("%s: found %.60q, expected the older, newest or cursor of an earlier answer", key, text)
	}
	return cursor{epoch, position}
}

func (x *Records) listEvents(w http.ResponseWriter, r *http.Request) {
	q := newQuery(r, slices.Concat(filterKeys, []string{"limit", "before", "after"})...)
	filter, limit := x.readFilter(q), q.number("limit", 1, maxLimit, defaultLimit)
	after, before := q.cursor("after"), q.cursor("before")
	if q.err != nil {
		reply.Error(w, http.StatusBadRequest, q.err.Error())
		return
	}
	if epoch := x.source.Feed.Epoch(); cmp.Or(after.epoch, epoch) != epoch || cmp.Or(before.epoch, epoch) != epoch {
		reply.Error(w, http.StatusGone, "the store has begun a new epoch since that cursor was given; ask again without before and after")
		return
	}
	page, err := x.findPage(r.Context(), filter, after, before, limit)
	if err != nil {
		refuseUnreadable(w, err)
		return
	}
	reply.JSON(w, http.StatusOK, page)
}

func refuseUnreadable(w http.ResponseWriter, err error) {
	reply.Error(w, http.StatusServiceUnavailable, "cannot read the store of events: "+err.Error())
}

func (x *Records) findPage(ctx context.Context, filter feed.Filter, after, before cursor, limit int) (*eventsPage, error) {
	span, err := x.source.Feed.Span(ctx)
	if err != nil {
		return nil, err
	}
	// Events that come during the search are left for the next, so that one who follows newest gets each once.
	top := span.Newest
	if before != (cursor{}) {
		top = min(top, max(before.position, 1)-1)
	}
	page := &eventsPage{Schema: 1, Events: []listed{}, BlindAtStart: []listed{}, Newest: cursor{x.source.Feed.Epoch(), top}.String()}
	if !span.Since.IsZero() {
		page.KeptSince = new(span.Since.UTC().Format(timeLayout))
	}
	for event, err := range x.source.Feed.History(ctx, filter, after.position, top+1) {
		if err != nil {
			return nil, err
		}
		if len(page.Events) == limit {
			page.Older = &page.Events[limit-1].Cursor
			break
		}
		page.Events = append(page.Events, x.list(event))
	}
	if after != (cursor{}) || before != (cursor{}) {
		return page, nil
	}
	blind, err := x.blindAtStart(ctx, filter)
	for _, event := range blind {
		page.BlindAtStart = append(page.BlindAtStart, x.list(event))
	}
	return page, err
}

func (x *Records) list(event feed.Event) listed {
	l := listed{event: event, Cursor: cursor{x.source.Feed.Epoch(), event.Position}.String()}
	note := func(name, address string) {
		if address != "" && x.source.Evidence.Gone(address) {
			l.EvidenceGone = append(l.EvidenceGone, name)
		}
	}
	note("snapshot", event.Evidence.Snapshot)
	note("annotated", event.Evidence.Annotated)
	note("clip", event.Evidence.Clip)
	return l
}
