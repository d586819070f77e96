package records

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// maxValues bounds a repeated parameter. The store's writer compares each value with each event.
	maxValues     = 64
	maxValueBytes = 256
)

// query reads a request's parameters, and keeps the first fault. An empty value counts as none, as a form sends it.
type query struct {
	values url.Values
	err    error
}

// newQuery refuses a parameter that is not known: a misspelt filter would otherwise pass everything.
func newQuery(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{values: values}
	if err != nil {
		q.fail("the query cannot be read: %v", err)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, key) {
			q.fail("unknown parameter %.40q; expected %s", key, strings.Join(known, ", "))
		}
	}
	return q
}

func (q *query) fail(format string, args ...any) {
	if q.err == nil {
		q.err = fmt.Errorf(format, args...)
	}
}

func (q *query) list(key string) []string {
	values := slices.DeleteFunc(slices.Clone(q.values[key]), func(value string) bool { return value == "" })
	if len(values) > maxValues {
		q.fail("%s: given %d times, and the limit is %d", key, len(values), maxValues)
	}
	for _, value := range values {
		if len(value) > maxValueBytes || !utf8.ValidString(value) {
			q.fail("%s: found %.40q, expected UTF-8 text of up to %d bytes", key, value, maxValueBytes)
		}
	}
	return values
}

func (q *query) choices(key string, allowed ...string) []string {
	values := q.list(key)
	for _, value := range values {
		if !slices.Contains(allowed, value) {
			q.fail("%s: found %.40q, expected one of %s", key, value, strings.Join(allowed, ", "))
		}
	}
	return values
}

func (q *query) text(key string) string {
	values := q.list(key)
	if len(values) > 1 {
		q.fail("%s: given %d times, expected once", key, len(values))
	}
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func (q *query) flag(key string) bool {
	q.choices(key, "true", "false")
	return q.text(key) == "true"
}

func (q *query) number(key string, least, most, fallback int) int {
	text := q.text(key)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		q.fail("%s: found %.40q, expected a whole number from %d to %d", key, text, least, most)
	}
	return n
}

func (q *query) time(key string) time.Time {
	text := q.text(key)
	if text == "" {
		return time.Time{}
	}
	// An offset's plus sign that was not escaped arrives as a space.
	t, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
	if err != nil {
		q.fail("%s: found %.40q, expected a time with its zone, such as 2026-03-04T06:00:00Z or 2026-03-04T07:00:00+01:00", key, text)
	} else if t.IsZero() {
		return t.Add(1) // zero stands for none
	}
	return t
}

func (q *query) zone(key string) *time.Location {
	name := q.text(key)
	if name == "" {
		return time.Local
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		q.fail("%s: found %.40q, expected a zone such as Europe/Berlin or UTC", key, name)
	}
	return zone
}
