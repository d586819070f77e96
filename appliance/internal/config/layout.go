package config

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"

	"gantry/internal/textfile"
)

// Form is how a value is written.
type Form int

// The forms. A Setting is never an Alias, and one left Empty is the Scalar ~.
const (
	Empty Form = iota
	Scalar
	List
	Map
	Alias
)

// Setting is a value as the reader sees it, with aliases and merges filled in.
type Setting struct {
	Form      Form
	Key, Text string
	Quoted    bool
	// Absent is set for a null.
	Absent bool
	Items  []*Setting
}

// Place is where a value is written, in bytes from the start of the text.
type Place struct {
	Form Form
	// Lead is the end of what introduces the value: a colon, a dash, an anchor or a tag.
	Lead, Start, End int
	// Flow is set for a list or a map in brackets.
	Flow    bool
	Entries []Entry
	// An alias Means this, and its anchor is at Anchor.
	Means  *Setting
	Anchor int
}

// Entry is an item of a list or a pair of a map. It starts at its dash or key, and ends with its value.
type Entry struct {
	Key   string
	Merge bool
	Start int
	Value *Place
}

// Layout returns what a text in UTF-8 sets, and where. It opens no file.
func Layout(path, text string) (*Setting, *Place, error) {
	r := &reader{faults: &Faults{File: path}}
	tidied := r.tidy(textfile.Decode([]byte(text)))
	if len(r.faults.List) > 0 {
		return nil, nil, r.faults
	}
	tokens := tokenize(tidied)
	spans, lost := locate(tokens, text) // before the parser changes them
	body, root := r.parseTokens(tokens, tidied)
	if len(r.faults.List) > 0 {
		return nil, nil, r.faults
	}
	if lost != nil {
		r.faults.add(lost.Position.Line, "", "is written in a way that cannot be edited safely; put its values in single quotes")
		return nil, nil, r.faults
	}
	s := surveyor{spans: spans, lines: strings.Split(tidied, "\n"), anchors: map[string]*anchor{}, anchorAt: map[ast.Node]int{}}
	return root.setting(), s.place(body, 0), nil
}

func (v *value) setting() *Setting {
	s := &Setting{Form: Scalar, Key: v.name, Text: v.text, Quoted: v.quoted, Absent: v.absent()}
	switch v.kind {
	case empty:
		s.Text = "~"
	case list:
		s.Form = List
	case mapping:
		s.Form = Map
	}
	for _, item := range v.items {
		s.Items = append(s.Items, item.setting())
	}
	return s
}

// surveyor walks syntax that the treeBuilder has taken without a fault.
type surveyor struct {
	spans    map[*token.Token]span
	lines    []string
	anchors  map[string]*anchor
	anchorAt map[ast.Node]int
}

func (s surveyor) read(node ast.Node) *value {
	return (&treeBuilder{faults: &Faults{}, lines: s.lines, anchors: s.anchors}).build(node, "", 0)
}

func (s surveyor) place(node ast.Node, lead int) *Place {
	first, written := s.spans[node.GetToken()]
	p := &Place{Form: Scalar, Lead: lead, Start: first.start, End: first.end}
	switch node := node.(type) {
	case *ast.AnchorNode:
		name := node.Name.GetToken()
		s.anchors[name.Value], s.anchorAt[node.Value] = &anchor{node: node.Value}, first.start
		return s.place(node.Value, s.spans[name].end)
	case *ast.TagNode:
		return s.place(node.Value, first.end)
	case *ast.AliasNode:
		name := node.Value.GetToken()
		p.Form, p.End, p.Anchor, p.Means = Alias, s.spans[name].end, s.anchorAt[s.anchors[name.Value].node], s.read(node).setting()
	case *ast.LiteralNode:
		p.End = max(p.End, s.spans[node.Value.GetToken()].end)
	case *ast.SequenceNode:
		p.Form, p.Flow = List, node.IsFlowStyle
		for i, item := range node.Values {
			mark := s.spans[node.Entries[i].Start]
			if p.Flow {
				mark = span{s.startOf(item), s.startOf(item)}
			}
			p.Entries = append(p.Entries, Entry{Start: mark.start, Value: s.place(item, mark.end)})
		}
		s.enclose(p, node.End)
	case *ast.MappingNode:
		p.Form, p.Flow = Map, node.Start.Type == token.MappingStartType
		for _, pair := range node.Values {
			s.place(pair.Key, 0) // for its anchor
			entry := Entry{Key: s.read(pair.Key).text, Merge: pair.Key.IsMergeKey(), Start: s.startOf(pair.Key)}
			entry.Value = s.place(pair.Value, s.spans[pair.Start].end)
			p.Entries = append(p.Entries, entry)
		}
		s.enclose(p, node.End)
	default:
		if !written {
			p.Form, p.Start, p.End = Empty, lead, lead
		}
	}
	return p
}

// startOf includes an anchor or a tag.
func (s surveyor) startOf(node ast.Node) int {
	if pairs, ok := node.(*ast.MappingNode); ok && pairs.Start.Type != token.MappingStartType {
		return s.startOf(pairs.Values[0].Key)
	}
	return s.spans[node.GetToken()].start
}

func (s surveyor) enclose(p *Place, bracket *token.Token) {
	if p.Flow {
		p.End = s.spans[bracket].end
	} else {
		p.Start, p.End = p.Entries[0].Start, p.Entries[len(p.Entries)-1].Value.End
	}
}
