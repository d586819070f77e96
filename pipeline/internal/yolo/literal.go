package yolo

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Ultralytics writes metadata with Python's str. Tools that edit it write JSON, which these patterns also read.
const quotedText = `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`

var (
	// token is a quoted string, a bare word or number, or a mark. NumPy 2 wraps values, as in np.str_('cat').
	token  = regexp.MustCompile(`^\s*(?:np\.\w+\()?(` + quotedText + `|[\w.+-]+|[][{}:,])\)?`)
	escape = regexp.MustCompile(`\\u[dD][89abAB]\w\w\\u\w{4}|\\(?:x\w{2}|u\w{4}|U\w{8}|.)`)
	digits = regexp.MustCompile(`\d+`)
)

// parseNames reads class names from a dictionary or list literal. ok is false if the text is neither.
func parseNames(text string) (names map[int]string, ok bool) {
	next := func() string {
		match := token.FindStringSubmatch(text)
		if match == nil {
			return ""
		}
		text = text[len(match[0]):]
		return match[1]
	}
	closing := map[string]string{"{": "}", "[": "]"}[next()]
	if closing == "" {
		return nil, false
	}
	names = map[int]string{}
	for item := next(); item != closing; {
		class := len(names)
		if closing == "}" {
			var err error
			if class, err = strconv.Atoi(unquote(item)); err != nil || next() != ":" {
				return nil, false
			}
			item = next()
		}
		if item == "" || strings.ContainsAny(item[:1], "[]{}:,") || len(names) == maxClasses {
			return nil, false
		}
		names[class] = unquote(item)
		if item = next(); item == "," {
			item = next()
		} else if item != closing {
			return nil, false
		}
	}
	return names, true
}

func unquote(token string) string {
	if !strings.HasPrefix(token, "'") && !strings.HasPrefix(token, `"`) {
		return token
	}
	return escape.ReplaceAllStringFunc(token[1:len(token)-1], func(sequence string) string {
		if len(sequence) == 12 { // JSON's surrogate pair
			high, _ := strconv.ParseUint(sequence[2:6], 16, 16)
			low, _ := strconv.ParseUint(sequence[8:], 16, 16)
			return string(utf16.DecodeRune(rune(high), rune(low)))
		}
		if value, _, _, err := strconv.UnquoteChar(sequence, 0); err == nil {
			return string(value)
		}
		return sequence[1:]
	})
}

// parseSizes reads a literal such as 640 or [384, 640].
func parseSizes(text string) []int64 {
	var sizes []int64
	for _, number := range digits.FindAllString(text, 3) {
		size, _ := strconv.ParseInt(number, 10, 64) // out of range gives the largest, which is refused later
		sizes = append(sizes, size)
	}
	return sizes
}
