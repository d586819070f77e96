package serve

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const boolForm = "BOOL"

// value reads a flag's text into its place. Its form is for help and errors; an empty one takes no separate argument.
type value struct {
	form string
	set  func(text string) error
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "1":
		return true, nil
	case "false", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("found %q, expected true, on, 1, false, off or 0", text)
}

func whenBool(act func(on bool) error) value {
	return value{boolForm, func(text string) error {
		on, err := parseBool(text)
		if err != nil {
			return err
		}
		return act(on)
	}}
}

func boolean(to *bool) value { return whenBool(func(on bool) error { *to = on; return nil }) }

func negated(to *bool) value { return whenBool(func(on bool) error { *to = !on; return nil }) }

func integer[T int | int64](to *T, least, most T) value {
	return value{"N", func(text string) error {
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil || number < int64(least) || number > int64(most) {
			return fmt.Errorf("found %q, expected a whole number from %d to %d", text, least, most)
		}
		*to = T(number)
		return nil
	}}
}

func byteCount(to *int64) value { return value{"BYTES", integer(to, 1, math.MaxInt64/4).set} }

func duration(to *time.Duration, unit time.Duration, least float64) value {
	return value{"N", func(text string) error {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(number) || number < least || number > math.MaxInt32 {
			return fmt.Errorf("found %q, expected a number from %v to %d", text, least, math.MaxInt32)
		}
		*to = time.Duration(number * float64(unit))
		return nil
	}}
}

func word(form string, to *string) value {
	return value{form, func(text string) error { *to = text; return nil }}
}

func pattern(to **regexp.Regexp) value {
	return value{"REGEXP", func(text string) (err error) {
		if _, err = regexp.Compile(text); err == nil {
			*to, err = regexp.Compile("(?i)" + text) // as in Triton, since headers have no case
		}
		return err
	}}
}

// choice ignores case, as Triton does.
func choice[T any](to *T, choices map[string]T) value {
	names := slices.Sorted(maps.Keys(choices))
	return value{strings.Join(names, "|"), func(text string) error {
		at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) })
		if at < 0 {
			return fmt.Errorf("found %q, expected one of %s", text, strings.Join(names, ", "))
		}
		*to = choices[names[at]]
		return nil
	}}
}

// scopedSetting splits [SCOPE,]KEY=VALUE. Its error repeats nothing, as a value may be a password.
func scopedSetting(text string) (scope, key, setting string, err error) {
	key, setting, found := strings.Cut(text, "=")
	if before, after, scoped := strings.Cut(key, ","); scoped {
		scope, key = before, after
	}
	if !found || key == "" || setting == "" {
		return "", "", "", errors.New("expected KEY=VALUE, or NAME,KEY=VALUE")
	}
	return scope, key, setting, nil
}
