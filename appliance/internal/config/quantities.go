package config

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// decimal leaves out the forms that strconv would take and nobody means: NaN, Inf and hexadecimal.
var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

var quantity = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([a-z]*)$`)

var (
	commaInNumber = regexp.MustCompile(`\d,\d`)
	spaceInNumber = regexp.MustCompile(`\d[\s\p{Zs}]+\d`)
)

var secondsIn = map[string]float64{
	"": 1, "sec": 1, "secs": 1, "second": 1, "seconds": 1, "msec": 1e-3, "min": 60, "mins": 60, "minute": 60, "minutes": 60,
	"hr": 3600, "hrs": 3600, "hour": 3600, "hours": 3600, "d": day.Seconds(), "day": day.Seconds(), "days": day.Seconds(),
}

var bytesIn = map[string]float64{
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// number reads a number for which valid holds. Expected describes those.
func (r *reader) number(v *value, valid func(float64) bool, expected string) float64 {
	given := r.text(v)
	text := strings.TrimSpace(given)
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case given == "": // reported by text
	case r.hasComma(v):
	case err != nil || !decimal.MatchString(text) || !valid(number):
		r.fault(v, "found %s, expected %s", shown(text), expected)
	default:
		return number
	}
	return 0
}

// hasComma reports a fault, as 1,500 is one and a half to some and fifteen hundred to others.
func (r *reader) hasComma(v *value) bool {
	found := commaInNumber.MatchString(v.text)
	if found {
		r.fault(v, "%s has a comma; write decimals with a point, as in 0.5, and thousands with no mark", shown(v.text))
	}
	return found
}

// confidence refuses 1: no score exceeds it, so the camera would be good and for ever empty.
func (r *reader) confidence(v *value) float32 {
	return float32(r.number(v, func(n float64) bool { return float32(n) > 0 && float32(n) < 1 },
		"a number above 0 and below 1, such as 0.25 for 25%"))
}

func (r *reader) iou(v *value) float32 {
	return float32(r.number(v, func(n float64) bool { return float32(n) > 0 && n <= 1 },
		"a number above 0 and up to 1, such as 0.45 for 45%"))
}

func (r *reader) timeout(v *value) time.Duration {
	return r.duration(v, 100*time.Millisecond, time.Hour, "from 100ms to 1h, such as 5s")
}

func (r *reader) delay(v *value) time.Duration {
	return r.duration(v, 0, 7*day, "from 0 to 7d, such as 2s")
}

// duration reads 5s, 500ms, 30d or a bare number of seconds.
func (r *reader) duration(v *value, shortest, longest time.Duration, expected string) time.Duration {
	given := r.text(v)
	if given == "" || r.hasComma(v) {
		return 0
	}
	text := squeeze(given)
	duration, err := time.ParseDuration(text)
	if seconds, ok := scaled(text, secondsIn); ok {
		duration, err = time.Duration(math.Round(math.Min(seconds, 1e9)*float64(time.Second))), nil
	}
	if err != nil || duration < shortest || duration > longest {
		r.fault(v, "found %s, expected a time %s", shown(v.text), expected)
		return 0
	}
	return duration
}

// size insists on a unit, as a bare 256 could be meant as anything.
func (r *reader) size(v *value) int64 {
	const smallest, largest = 1e6, 1e15
	given := r.text(v)
	if given == "" || r.hasComma(v) {
		return 0
	}
	bytes, ok := scaled(squeeze(given), bytesIn)
	if !ok || bytes < smallest || bytes > largest {
		r.fault(v, "found %s, expected a size from 1MB to 1000TB with its unit, such as 500MB or 2GB", shown(given))
		return 0
	}
	return int64(bytes)
}

// squeeze drops spaces, unless that would make one number of two.
func squeeze(text string) string {
	if spaceInNumber.MatchString(text) {
		return text
	}
	return strings.ToLower(strings.Join(strings.Fields(text), ""))
}

func scaled(text string, units map[string]float64) (float64, bool) {
	parts := quantity.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	unit, known := units[parts[2]]
	return number * unit, err == nil && known
}
