package config

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

const quoteAdvice = "put a value that starts with a symbol, or holds ': ' or ' #', in single quotes"

// quotedInMessage is what the parser quotes from the file, which may be part of a password.
var quotedInMessage = regexp.MustCompile(`\s*".*"|\s*'[^\],{}\[:]+'`)

// parse returns nil if the text is no YAML that can be read on.
func (r *reader) parse(text string) *value {
	if text = r.tidy(text); len(r.faults.List) > 0 {
		return nil
	}
	_, root := r.parseTokens(tokenize(text), text)
	return root
}

func tokenize(tidied string) token.Tokens { return rejoinColons(lexer.Tokenize(tidied)) }

// parseTokens returns the syntax as well as the values.
func (r *reader) parseTokens(tokens token.Tokens, text string) (ast.Node, *value) {
	if !r.checkNesting(tokens) || !r.checkWidth(tokens) || !r.checkBlanks(tokens) {
		return nil, nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		r.syntaxFault(err, strings.Split(text, "\n"))
		return nil, nil
	}
	var body ast.Node
	for _, document := range file.Docs {
		switch document.Body.(type) {
		case nil, *ast.DirectiveNode:
			continue
		}
		if body != nil {
			r.faults.add(lineOf(document.Body), "", "a second document starts here; remove the --- above")
			return nil, nil
		}
		body = document.Body
	}
	if body == nil {
		r.faults.add(1, "", "the file has no settings; start from configs/gantry.yaml")
		return nil, nil
	}
	builder := treeBuilder{faults: r.faults, lines: strings.Split(text, "\n"), anchors: map[string]*anchor{}}
	if root := builder.build(body, "", 0); !builder.overflowed {
		return body, root
	}
	return nil, nil
}

// rejoinColons mends the lexer, which splits 06:00 or yolov8s:2 into a key and a value in a list within braces.
func rejoinColons(tokens token.Tokens) (mended token.Tokens) {
	var open []token.Type
	plain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator }
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			open = append(open, t.Type)
		case token.SequenceEndType, token.MappingEndType:
			open = open[:max(len(open)-1, 0)]
		}
		if len(open) > 0 && open[len(open)-1] == token.SequenceStartType && i+2 < len(tokens) && plain(t) &&
			tokens[i+1].Type == token.MappingValueType && plain(tokens[i+2]) && strings.HasPrefix(tokens[i+2].Origin, tokens[i+2].Value) {
			t = token.String(t.Value+":"+tokens[i+2].Value, t.Origin+":"+tokens[i+2].Origin, t.Position)
			i += 2
		}
		mended.Add(t)
	}
	return mended
}

// syntaxFault leaves out the parser's excerpt of the file.
func (r *reader) syntaxFault(err error, lines []string) {
	line, detail := 1, ""
	var syntax yaml.Error
	if errors.As(err, &syntax) && syntax.GetToken() != nil {
		line = syntax.GetToken().Position.Line
		detail = " (" + strings.TrimSpace(quotedInMessage.ReplaceAllString(syntax.GetMessage(), "")) + ")"
	}
	r.faults.add(line, "", "not valid YAML"+detail+"; "+syntaxAdvice(lines[min(max(line, 1), len(lines))-1]))
}

func syntaxAdvice(line string) string {
	switch {
	case strings.ContainsAny(line, typographicQuotes):
		return `this line has typographic quotes; type them as ' or "`
	case strings.Contains(line, `"`) && strings.Contains(line, `\`):
		return `within double quotes \ starts an escape; use single quotes`
	case strings.Count(line, "'")%2 == 1:
		return "close the quotes on this line, and write a ' within single quotes twice"
	}
	return "check the indentation here and just above, and " + quoteAdvice
}

func lineOf(node ast.Node) int {
	if t := node.GetToken(); t != nil {
		return t.Position.Line
	}
	return 1
}
