package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"gantry/internal/textfile"
)

const (
	// maxValues counts each use of an alias anew, and a long text once more for each bytesPerValue.
	// A thousand cameras need a tenth of it.
	maxValues     = 200_000
	bytesPerValue = 64
	maxTextBytes  = 8 << 10
	// maxPathBytes bounds the name of a value in messages, which every value below it repeats.
	maxPathBytes = 160
)

var tooDeep = fmt.Sprintf("nested more than %d deep", maxDepth)

var afterDecimalComma = regexp.MustCompile(`^\d+ ?[A-Za-z]{0,3}$`)

type anchor struct {
	node ast.Node
	used bool
}

type treeBuilder struct {
	// lines are those of the file.
	lines      []string
	faults     *Faults
	anchors    map[string]*anchor
	count      int
	overflowed bool
}

func (b *treeBuilder) build(node ast.Node, path string, depth int) *value {
	if len(path) > maxPathBytes {
		path = strings.ToValidUTF8(path[:maxPathBytes], "")
	}
	v := &value{line: lineOf(node), path: path}
	if b.count++; b.overflowed || b.count > maxValues || depth > maxDepth {
		if !b.overflowed {
			b.faults.add(v.line, "", fmt.Sprintf("with its aliases filled in, the file is %s or has over %d values", tooDeep, maxValues))
		}
		b.overflowed = true
		return v
	}
	switch node := node.(type) {
	case *ast.AnchorNode:
		named := &anchor{node: node.Value}
		b.anchors[node.Name.GetToken().Value] = named
		if v = b.build(node.Value, path, depth+1); v.kind == empty {
			return b.reject(v, "& starts an anchor in YAML; "+quoteAdvice)
		}
		v.anchor = named
	case *ast.AliasNode:
		if target, ok := b.anchors[node.Value.GetToken().Value]; ok {
			target.used = true
			return b.build(target.node, path, depth+1)
		}
		return b.reject(v, "* starts an alias in YAML, and no anchor above has that name; "+quoteAdvice)
	case *ast.TagNode:
		if node.Start.Value == "!!str" && node.Value != nil {
			return b.build(node.Value, path, depth+1)
		}
		return b.reject(v, "! starts a tag in YAML; "+quoteAdvice)
	case *ast.SequenceNode:
		v.kind = list
		for i, item := range node.Values {
			v.items = append(v.items, b.build(item, fmt.Sprintf("%s[%d]", path, i), depth+1))
		}
	case *ast.MappingNode:
		b.fillMapping(v, node, depth)
	case *ast.LiteralNode:
		v.kind, v.text, v.quoted = scalar, strings.TrimRight(node.Value.Value, "\n"), true
		if v.text == "" {
			return b.reject(v, "| and > start a block of text in YAML; "+quoteAdvice)
		}
		return b.checkText(v)
	case ast.ScalarNode:
		return b.checkText(b.fillScalar(v, node.GetToken()))
	default:
		return b.reject(v, "cannot read this value; "+quoteAdvice)
	}
	return v
}

func (b *treeBuilder) reject(v *value, problem string) *value {
	b.faults.add(v.line, v.path, problem)
	v.kind = broken
	return v
}

func (b *treeBuilder) checkText(v *value) *value {
	b.count += len(v.text) / bytesPerValue
	switch {
	case v.kind != scalar:
	case len(v.text) > maxTextBytes:
		v.text = ""
		return b.reject(v, fmt.Sprintf("is over %d bytes long; is a closing quote missing?", maxTextBytes))
	case strings.ContainsRune(v.text, textfile.Unreadable):
		return b.reject(v, textfile.NotUTF8)
	}
	return v
}

func (b *treeBuilder) fillScalar(v *value, t *token.Token) *value {
	v.kind, v.text = scalar, t.Value
	switch {
	case t.Type == token.ImplicitNullType:
		v.kind, v.text = empty, ""
	case t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType:
		v.quoted = true
	case strings.IndexAny(v.text, typographicQuotes) == 0:
		return b.reject(v, `has typographic quotes, which would become part of the value; type them as ' or "`)
	case strings.Contains(strings.TrimSpace(t.Origin), "\n") && strings.Contains(v.text, ":"):
		return b.reject(v, "runs on into the next line; check the indentation there, and put a space after each key's colon")
	default:
		v.comment, v.folded = b.commentAfter(t), strings.Contains(strings.TrimSpace(t.Origin), "\n")
	}
	return v
}

// commentAfter takes the blanks from the line, as the lexer keeps no count of them.
func (b *treeBuilder) commentAfter(t *token.Token) string {
	if t.Next == nil || t.Next.Type != token.CommentType || t.Position.Line > len(b.lines) {
		return ""
	}
	line := b.lines[t.Position.Line-1]
	before, found := strings.CutSuffix(line, "#"+t.Next.Value)
	if !found {
		return ""
	}
	return line[len(strings.TrimRight(before, " \t")):]
}

func (b *treeBuilder) fillMapping(v *value, node *ast.MappingNode, depth int) {
	v.kind = mapping
	lines := map[string]int{}
	var merged []*value
	for _, pair := range node.Values {
		if pair.Key.IsMergeKey() {
			merged = append(merged, b.merged(b.build(pair.Value, v.path, depth+1))...)
			continue
		}
		key := b.build(pair.Key, v.path, depth+1)
		if key.kind != scalar {
			if key.kind != broken && !b.overflowed {
				b.reject(key, "a key must be plain text")
			}
			continue
		}
		item := b.build(pair.Value, pathTo(v.path, key.text), depth+1)
		item.name, item.line = key.text, key.line
		switch first, repeated := lines[key.text]; {
		case node.IsFlowStyle && item.kind == empty && afterDecimalComma.MatchString(key.text):
			b.reject(key, "a comma ends a value within braces; write decimals with a point, as in 0.5, and quote a text that holds a comma")
		case node.IsFlowStyle && item.kind == empty:
			// In {password: a,b} the second half of the password reads as a key, so it is not named.
			b.reject(key, "has a key with no value; put a space after each colon, and quote a value that holds a comma")
		case repeated:
			b.reject(item, fmt.Sprintf("already set on line %d; remove one, or start a new list entry with '- '", first))
		default:
			lines[key.text] = key.line
			v.items = append(v.items, item)
		}
	}
	for _, item := range merged {
		if _, set := lines[item.name]; !set {
			lines[item.name] = item.line
			v.items = append(v.items, item)
		}
	}
}

// pathTo leaves out a key that may be part of a secret, as in "password: {a: b}", or that a terminal would act on.
func pathTo(parent, key string) string {
	if strings.HasSuffix(parent, "password") || strings.HasSuffix(parent, "token") || strings.ContainsAny(key, ":@=") || !printable(key) {
		return parent
	}
	return strings.TrimPrefix(parent+"."+key, ".")
}

// merged returns the entries that a << key brings in, the strongest first.
func (b *treeBuilder) merged(source *value) []*value {
	switch source.kind {
	case mapping, broken:
		return source.items
	case list:
		var items []*value
		for _, each := range source.items {
			items = append(items, b.merged(each)...)
		}
		return items
	}
	if !b.overflowed {
		b.reject(source, "<< takes the alias of a map, or a list of them")
	}
	return nil
}
