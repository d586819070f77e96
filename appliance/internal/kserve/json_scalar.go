package kserve

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strconv"
)

// scalarLength is that of the JSON string, number or word that text starts with, or 0 if it starts with none.
func scalarLength(text []byte) int {
	if text[0] == '"' {
		return stringLength(text)
	}
	if length := numberLength(text); length > 0 {
		return length
	}
	for _, word := range [...]string{"true", "false", "null", "NaN", "-NaN", "Infinity", "-Infinity", "Inf", "-Inf"} {
		if len(text) >= len(word) && string(text[:len(word)]) == word {
			return len(word)
		}
	}
	return 0
}

func stringLength(text []byte) int {
	escaped := false
	for at := 1; at < len(text) && text[at] >= ' '; at++ {
		switch text[at] {
		case '\\':
			escaped = true
			at++
		case '"':
			if escaped && !json.Valid(text[:at+1]) {
				return 0
			}
			return at + 1
		}
	}
	return 0
}

func numberLength(text []byte) int {
	at := 0
	take := func(one, other byte) bool {
		if at == len(text) || text[at] != one && text[at] != other {
			return false
		}
		at++
		return true
	}
	digits := func() bool {
		start := at
		for at < len(text) && text[at]-'0' <= 9 {
			at++
		}
		return at > start
	}
	take('-', '-')
	if !take('0', '0') && !digits() || take('.', '.') && !digits() {
		return 0
	}
	if take('e', 'E') {
		if take('+', '-'); !digits() {
			return 0
		}
	}
	return at
}

// parseScalar gives a checked value as a parameter's type.
func parseScalar(text []byte) (value any, ok bool) {
	if len(text) == 0 {
		return nil, false
	}
	switch text[0] {
	case '"':
		return string(unquote(text)), true
	case 't', 'f':
		return text[0] == 't', true
	}
	if !bytes.ContainsAny(text, ".eE") {
		if number, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return number, true
		}
		if number, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return number, true
		}
	}
	return parseFloat(text)
}

// parseFloat takes a number that is too large for infinity.
func parseFloat(text []byte) (number float64, ok bool) {
	if string(text) == "-NaN" {
		return math.NaN(), true
	}
	number, err := strconv.ParseFloat(string(text), 64)
	return number, err == nil || errors.Is(err, strconv.ErrRange)
}

// appendFloat spells a number as Triton does: with a point even if it is whole, so that Python reads a float,
// and NaN and Infinity bare.
func appendFloat(text []byte, number float64) []byte {
	switch size := math.Abs(number); {
	case math.IsInf(number, 1):
		return append(text, "Infinity"...)
	case math.IsInf(number, -1):
		return append(text, "-Infinity"...)
	case size != 0 && size < 1e-6 || size >= 1e21:
		return strconv.AppendFloat(text, number, 'e', -1, 64)
	case number == math.Trunc(number):
		return append(strconv.AppendFloat(text, number, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(text, number, 'f', -1, 64)
}

func appendString(text []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(s) // a string always encodes
			return append(text, quoted...)
		}
	}
	return append(append(append(text, '"'), s...), '"')
}
