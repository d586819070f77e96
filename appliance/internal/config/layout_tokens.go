package config

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"
)

type span struct{ start, end int }

// locate finds each token in the text as it was before tidy, or returns the first that it cannot find.
// The lexer's own positions are of the tidied text, and drift after quotes, tabs and comments.
func locate(tokens token.Tokens, text string) (spans map[*token.Token]span, lost *token.Token) {
	spans = map[*token.Token]span{}
	at := 0
	for _, t := range tokens {
		if t.Type == token.CommentType {
			continue
		}
		var found span
		var ok bool
		switch t.Type {
		case token.SingleQuoteType:
			found, ok = findQuoted(text, at, '\'')
		case token.DoubleQuoteType:
			found, ok = findQuoted(text, at, '"')
		default:
			found, ok = findLetters(text, at, t.Value)
		}
		if !ok {
			return nil, t
		}
		spans[t], at = found, found.end
	}
	return spans, nil
}

func unseen(c rune) bool { return unicode.IsSpace(c) || invisible(c) }

// seek passes over blanks and comments, and reports whether the wanted letter is next.
func seek(text string, at int, wanted rune) (int, bool) {
	for at < len(text) {
		switch c, size := utf8.DecodeRuneInString(text[at:]); {
		case c == wanted:
			return at, true
		case c == '#':
			rest := strings.IndexAny(text[at:], "\r\n")
			if rest < 0 {
				return at, false
			}
			at += rest
		case unseen(c):
			at += size
		default:
			return at, false
		}
	}
	return at, false
}

// findLetters ignores blanks, which YAML folds.
func findLetters(text string, at int, letters string) (span, bool) {
	found := span{at, at}
	for _, c := range letters {
		if unseen(c) {
			continue
		}
		next, ok := seek(text, found.end, c)
		if !ok {
			return found, false
		}
		if found.start == found.end {
			found.start = next
		}
		_, size := utf8.DecodeRuneInString(text[next:])
		found.end = next + size
	}
	return found, true
}

func findQuoted(text string, at int, quote byte) (span, bool) {
	start, ok := seek(text, at, rune(quote))
	for i := start + 1; ok && i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\', quote == '\'' && strings.HasPrefix(text[i:], "''"):
			i++
		case text[i] == quote:
			return span{start, i + 1}, true
		}
	}
	return span{}, false
}
