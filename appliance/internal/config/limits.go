package config

import (
	"fmt"
	"slices"

	"github.com/goccy/go-yaml/token"
)

const (
	maxDepth = 32
	// maxBlockColumn bounds the nesting of "- - - -", which needs no brackets.
	maxBlockColumn = 8 * maxDepth
	// maxKeys allows a confidence for each of a large model's labels.
	maxKeys = 2000
	// maxBlanks allows an empty key in each camera.
	maxBlanks = 5000
)

// checkNesting runs before the parser, which recurses.
func (r *reader) checkNesting(tokens token.Tokens) bool {
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		block := depth == 0 && (t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType)
		if depth > maxDepth || block && t.Position.Column > maxBlockColumn {
			r.faults.add(t.Position.Line, "", tooDeep)
			return false
		}
	}
	return true
}

// checkWidth runs before the parser, whose time grows with the square of the keys in one map.
func (r *reader) checkWidth(tokens token.Tokens) bool {
	type level struct{ column, keys int }
	var open []level
	line := 0
	for _, t := range tokens {
		if t.Position.Line == line || t.Type == token.CommentType {
			continue
		}
		line = t.Position.Line
		for len(open) > 0 && open[len(open)-1].column > t.Position.Column {
			open = open[:len(open)-1]
		}
		if len(open) == 0 || open[len(open)-1].column < t.Position.Column {
			open = append(open, level{column: t.Position.Column})
		}
		if t.Type == token.SequenceEntryType || t.Type == token.MappingStartType {
			continue
		}
		current := &open[len(open)-1]
		if current.keys++; current.keys > maxKeys {
			r.faults.add(line, "", fmt.Sprintf("over %d keys in one map; is this the right file?", maxKeys))
			return false
		}
	}
	return true
}

// checkBlanks runs before the parser, which moves the whole rest of the file for each value that is left out.
func (r *reader) checkBlanks(all token.Tokens) bool {
	tokens := slices.DeleteFunc(slices.Clone(all), func(t *token.Token) bool { return t.Type == token.CommentType })
	var open []token.Type
	blanks := 0
	for i := 1; i+1 < len(tokens); i++ {
		last, t, next := tokens[i-1], tokens[i], tokens[i+1]
		ends := next.Type == token.CollectEntryType || next.Type == token.MappingEndType || next.Type == token.SequenceEndType
		below := next.Position.Line > t.Position.Line
		blank := false
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, t.Type)
		case token.SequenceEndType, token.MappingEndType:
			open = open[:max(len(open)-1, 0)]
		case token.SequenceEntryType:
			blank = below && next.Position.Column <= t.Position.Column
		case token.MappingValueType:
			listBelow := next.Type == token.SequenceEntryType && next.Position.Column == last.Position.Column
			blank = ends || below && next.Position.Column <= last.Position.Column && !listBelow
		default: // a lone key within braces, or an anchor or tag on nothing
			blank = ends && last.Type != token.MappingValueType && len(open) > 0 && open[len(open)-1] == token.MappingStartType ||
				(ends || below) && (t.Type == token.TagType || last.Type == token.AnchorType)
		}
		if blank {
			blanks++
		}
		if blanks > maxBlanks {
			r.faults.add(t.Position.Line, "", fmt.Sprintf("over %d keys or entries have no value; is this the right file?", maxBlanks))
			return false
		}
	}
	return true
}
