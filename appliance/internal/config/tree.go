package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// maxValues counts each use of an alias anew. A thousand cameras need a tenth of it.
const maxValues = 200_000

var tooDeep = fmt.Sprintf("nested more than %d deep", maxDepth)

type kind int

const (
	empty kind = iota
	scalar
	list
	mapping
	// broken has been reported already.
	broken
)

// value is a YAML node with its aliases resolved. A scalar keeps the text that was typed: 007 and no are not
// a number and a boolean until a key asks for one.
type value struct {
	kind kind
	line int
	// name is the key that holds it, and path the way there from the top.
	name, path string
	text       string
	quoted     bool
	// items are a list's elements, or a mapping's values.
	items []*value
}

type treeBuilder struct {
	faults     *Faults
	anchors    map[string]ast.Node
	count      int
	overflowed bool
}

func (b *treeBuilder) build(node ast.Node, path string, depth int) *value {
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
		b.anchors[node.Name.GetToken().Value] = node.Value
		if v = b.build(node.Value, path, depth+1); v.kind == empty {
			return b.reject(v, "& starts an anchor in YAML; "+quoteAdvice)
		}
	case *ast.AliasNode:
		if target, ok := b.anchors[node.Value.GetToken().Value]; ok {
			return b.build(target, path, depth+1)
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
	case ast.ScalarNode:
		return b.fillScalar(v, node.GetToken())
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

func (b *treeBuilder) fillScalar(v *value, t *token.Token) *value {
	v.kind, v.text = scalar, t.Value
	switch {
	case t.Type == token.ImplicitNullType:
		v.kind, v.text = empty, ""
	case t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType:
		v.quoted = true
	case strings.IndexAny(v.text, "“”„‘’‚«") == 0:
		return b.reject(v, `has typographic quotes, which would become part of the value; type them as ' or "`)
	case strings.Contains(strings.TrimSpace(t.Origin), "\n") && strings.Contains(v.text, ":"):
		return b.reject(v, "runs on into the next line; check the indentation there, and put a space after each key's colon")
	}
	return v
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
		item := b.build(pair.Value, strings.TrimPrefix(v.path+"."+key.text, "."), depth+1)
		item.name, item.line = key.text, key.line
		switch first, repeated := lines[key.text]; {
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

// get returns a mapping's value for a key, or nil.
func (v *value) get(name string) *value {
	if i := slices.IndexFunc(v.items, func(item *value) bool { return item.name == name }); i >= 0 {
		return v.items[i]
	}
	return nil
}

// absent reports whether a section or list was left empty.
func (v *value) absent() bool {
	return v.kind == empty || v.kind == scalar && !v.quoted && (v.text == "~" || strings.EqualFold(v.text, "null"))
}
