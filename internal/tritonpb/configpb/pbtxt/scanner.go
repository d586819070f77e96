package pbtxt

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"gantry/internal/textfile"
)

// A token is a string, a word or number, or any one character.
var nextToken = regexp.MustCompile(`^(?s:"(?:[^"\\\n]|\\[^\n])*"|'(?:[^'\\\n]|\\[^\n])*'|-?[ \t]*[\w.]+(?:[+-]\d+f?)?|.)`)

// scanner checks the names and brackets of a config, and notes their lines. It leaves the values to prototext.
// The schema has no cycle, so it bounds the nesting.
type scanner struct {
	text string
	// tidy is the text with spaces for what prototext would refuse, so that its lines stay the same.
	tidy []byte

	token       string // empty at the end
	start, line int    // of the token
	end         int    // of the token before
}

func (s *scanner) advance() {
	s.end = s.start + len(s.token)
	at, line := s.end, s.line
	for comment := false; at < len(s.text); at++ {
		switch c := s.text[at]; {
		case c == '\n':
			line, comment = line+1, false
		case c == '#' || comment:
			comment = true
		case c == ' ' || c == '\t' || c == '\r' || c == '\f' || c == '\v':
			s.tidy[at] = ' '
		case c >= utf8.RuneSelf && pastedBlank(s.text[at:]) > 0:
			size := pastedBlank(s.text[at:])
			s.blank(at, at+size)
			at += size - 1
		default:
			s.start, s.line, s.token = at, line, nextToken.FindString(s.text[at:])
			return
		}
	}
	s.start, s.token = at, ""
}

// pastedBlank returns the length of the no-break space or invisible mark that text starts with, or 0.
// These come with text from a web page or a manual.
func pastedBlank(text string) int {
	if c, size := utf8.DecodeRuneInString(text); unicode.In(c, unicode.Zs, unicode.Cf) {
		return size
	}
	return 0
}

func (s *scanner) blank(from, to int) {
	for i := from; i < to; i++ {
		if s.tidy[i] != '\n' {
			s.tidy[i] = ' '
		}
	}
}

func (s *scanner) take(token string) bool {
	if s.token != token {
		return false
	}
	s.advance()
	return true
}

func (s *scanner) fault(format string, args ...any) error {
	return &Error{s.line, fmt.Sprintf(format, args...)}
}

func (s *scanner) unexpected(wanted string) error {
	switch s.token {
	case "":
		return s.fault("the file ends too early; look for a bracket or quote that is not closed")
	case `"`, "'":
		return s.fault("a quote is not closed on its line")
	case "/":
		return s.fault("found / in place of %s; a comment starts with #", wanted)
	case "$":
		return s.fault("found $ in place of %s; fill in the template's values", wanted)
	case string(textfile.Unreadable):
		return s.fault(textfile.NotUTF8)
	case "–", "—", "−":
		return s.fault("found %s in place of %s; type a minus as -", s.token, wanted)
	case "“", "”", "„", "‘", "’", "«":
		return s.fault("found %s in place of %s; use straight quotes", s.token, wanted)
	}
	return s.fault("found %.40q in place of %s", s.token, wanted)
}

// message reads fields up to the closing token.
func (s *scanner) message(into *Outline, schema protoreflect.MessageDescriptor, closing string) error {
	zeros := map[protoreflect.FieldDescriptor][2]int{}
	for !s.take(closing) {
		field := schema.Fields().ByTextName(s.token)
		if field == nil {
			return s.unknownField(schema)
		}
		// Triton cannot tell a zero from a field that is not set, and so lets a later value replace it.
		span := zeros[field]
		s.blank(span[0], span[1])
		start, earlier := s.start, len(into.fields)
		if err := s.field(into, field); err != nil {
			return err
		}
		_ = s.take(",") || s.take(";")
		for _, item := range into.fields[earlier:] {
			item.whole.from, item.whole.to = start, s.end
		}
		if !field.IsList() && !field.IsMap() && !field.HasPresence() && isZero(field, into.fields[len(into.fields)-1].value) {
			zeros[field] = [2]int{start, s.start}
		}
	}
	return nil
}

func isZero(field protoreflect.FieldDescriptor, value string) bool {
	switch field.Kind() {
	case protoreflect.StringKind:
		return value == ""
	case protoreflect.EnumKind:
		return value == "0" || value == string(field.Enum().Values().Get(0).Name())
	case protoreflect.BoolKind:
		return slices.Contains([]string{"false", "False", "f", "0"}, value)
	}
	number, err := strconv.ParseFloat(value, 64)
	return err == nil && number == 0
}

func (s *scanner) unknownField(schema protoreflect.MessageDescriptor) error {
	if _, err := strconv.Atoi(s.token); err == nil && strings.HasSuffix(s.text[:s.start], ",") {
		return s.fault("found a number after a comma; write decimals with a point, thousands with no mark, and a list in [ ]")
	}
	if !isWord(s.token) {
		return s.unexpected("the name of a setting")
	}
	var known []string
	for i := range schema.Fields().Len() {
		known = append(known, schema.Fields().Get(i).TextName())
	}
	return s.fault("unknown field: %.80s; here you can set %s", s.token, strings.Join(known, ", "))
}

func (s *scanner) field(into *Outline, field protoreflect.FieldDescriptor) error {
	line := s.line
	s.advance()
	if !s.take(":") && field.Message() == nil {
		return s.unexpected("the colon after " + field.TextName())
	}
	if s.token != "[" {
		return s.value(into, field, line)
	}
	if !field.IsList() && !field.IsMap() {
		return s.fault("%s takes one value; remove the [ ]", field.TextName())
	}
	for s.advance(); !s.take("]"); {
		if err := s.value(into, field, s.line); err != nil {
			return err
		}
		comma := s.start
		if !s.take(",") && s.token != "]" {
			return s.unexpected("a comma or ]")
		}
		if s.token == "]" && s.start > comma {
			s.blank(comma, comma+1)
		}
	}
	return nil
}

func (s *scanner) value(into *Outline, field protoreflect.FieldDescriptor, line int) error {
	item := &Outline{name: field.TextName(), line: line, text: span{from: s.start}}
	defer func() { item.text.to = s.end }()
	into.fields = append(into.fields, item)
	switch {
	case field.Message() != nil && s.take("{"):
		return s.message(item, field.Message(), "}")
	case field.Message() != nil && s.take("<"):
		return s.message(item, field.Message(), ">")
	case field.Message() != nil:
		return s.unexpected("the { that opens " + item.name)
	case field.Enum() != nil && s.token != "":
		if _, err := strconv.Atoi(s.token); err != nil && field.Enum().Values().ByName(protoreflect.Name(s.token)) == nil {
			return s.fault("%s is %.80s; write one of %s, without quotes", item.name, s.token, enumNames(field.Enum()))
		}
	case isString(s.token):
		var joined strings.Builder
		for ; isString(s.token); s.advance() {
			if strings.ContainsRune(s.token, textfile.Unreadable) {
				return s.fault(textfile.NotUTF8)
			}
			joined.WriteString(s.token[1 : len(s.token)-1])
		}
		item.value = joined.String()
		return nil
	case !isWord(strings.TrimLeft(s.token, "- \t")):
		return s.unexpected("the value of " + item.name)
	}
	item.value = s.token
	s.advance()
	return nil
}

func isString(token string) bool { return len(token) > 1 && (token[0] == '"' || token[0] == '\'') }

func isWord(token string) bool {
	return token != "" && strings.IndexByte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.", token[0]) >= 0
}

func enumNames(enum protoreflect.EnumDescriptor) string {
	var names []string
	for i := range enum.Values().Len() {
		names = append(names, string(enum.Values().Get(i).Name()))
	}
	return strings.Join(names, ", ")
}
