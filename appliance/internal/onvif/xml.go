package onvif

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

const (
	nsEnvelope   = "http://www.w3.org/2003/05/soap-envelope"
	nsAddressing = "http://schemas.xmlsoap.org/ws/2004/08/addressing"
	nsDiscovery  = "http://schemas.xmlsoap.org/ws/2005/04/discovery"
	nsNetwork    = "http://www.onvif.org/ver10/network/wsdl"
	nsDevice     = "http://www.onvif.org/ver10/device/wsdl"
	nsSchema     = "http://www.onvif.org/ver10/schema"
	nsMedia      = "http://www.onvif.org/ver10/media/wsdl"
	nsMedia2     = "http://www.onvif.org/ver20/media/wsdl"
	wss          = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"

	maxDepth    = 64
	maxElements = 100_000
)

// prefixes are our own names for the namespaces. The prefixes that a reply uses do not matter.
var prefixes = map[string]string{
	nsEnvelope: "s", "http://schemas.xmlsoap.org/soap/envelope/": "s",
	nsAddressing: "a", "http://www.w3.org/2005/08/addressing": "a",
	nsDiscovery: "d", nsDevice: "tds", nsSchema: "tt", nsMedia: "trt", nsMedia2: "tr2",
}

// undeclared has the usual prefixes, which some devices use without saying what they stand for.
var undeclared = map[string]string{"tds": "tds", "tt": "tt", "trt": "trt", "tr2": "tr2"}

var (
	declaredEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*encoding=["']([\w-]+)`)
	// XML forbids control characters, also as references, but one in a camera's name should not hide the camera.
	forbidden = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);|&#x0*(?i:[0-8bcef]|1[\da-f]);`)
)

// element is a node of a reply. Its methods take nil as an element that is missing.
type element struct {
	name, token string
	content     []byte
	children    []*element
}

// parse returns the SOAP envelope, and ignores whatever follows it. Entities that a document declares are never expanded.
func parse(data []byte) (*element, error) {
	decoder := xml.NewDecoder(bytes.NewReader(forbidden.ReplaceAll(asUTF8(data), []byte(" "))))
	decoder.Strict = false // stream addresses come with a bare &
	decoder.CharsetReader = func(_ string, converted io.Reader) (io.Reader, error) { return converted, nil }
	var open []*element
	for count := 0; ; {
		token, err := decoder.Token()
		if err != nil {
			return nil, fmt.Errorf("the reply is no complete SOAP message: %w", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			e := newElement(token)
			switch count++; {
			case len(open) == maxDepth:
				return nil, fmt.Errorf("the reply is nested more than %d deep", maxDepth)
			case count > maxElements:
				return nil, fmt.Errorf("the reply has more than %d elements", maxElements)
			case len(open) > 0:
				parent := open[len(open)-1]
				parent.children = append(parent.children, e)
			case e.name != "s:Envelope":
				return nil, errors.New("the reply is no SOAP message")
			}
			open = append(open, e)
		case xml.CharData:
			if len(open) > 0 {
				e := open[len(open)-1]
				e.content = append(e.content, token...)
			}
		case xml.EndElement:
			if len(open) == 1 {
				return open[0], nil
			}
			open = open[:len(open)-1]
		}
	}
}

func newElement(start xml.StartElement) *element {
	e := &element{name: cmp.Or(prefixes[start.Name.Space], undeclared[start.Name.Space]) + ":" + start.Name.Local}
	for _, attribute := range start.Attr {
		if attribute.Name.Local == "token" {
			e.token = attribute.Value
		}
	}
	return e
}

func asUTF8(data []byte) []byte {
	if utf8.Valid(data) {
		return data
	}
	if match := declaredEncoding.FindSubmatch(data); match != nil {
		if encoding, err := htmlindex.Get(string(match[1])); err == nil {
			if converted, err := encoding.NewDecoder().Bytes(data); err == nil {
				return converted
			}
		}
	}
	return bytes.ToValidUTF8(data, []byte("?"))
}

// all returns the elements at the end of a path of names.
func (e *element) all(path ...string) []*element {
	switch {
	case e == nil:
		return nil
	case len(path) == 0:
		return []*element{e}
	}
	var found []*element
	for _, child := range e.children {
		if sameName(child.name, path[0]) {
			found = append(found, child.all(path[1:]...)...)
		}
	}
	return found
}

// sameName does not tell ONVIF's own namespaces apart, as devices mix them up. A maker's namespace stays foreign.
func sameName(a, b string) bool {
	prefixA, localA, _ := strings.Cut(a, ":")
	prefixB, localB, _ := strings.Cut(b, ":")
	return localA == localB && (prefixA == prefixB || undeclared[prefixA] != "" && undeclared[prefixB] != "")
}

func (e *element) first(path ...string) *element {
	if found := e.all(path...); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (e *element) text(path ...string) string {
	if e = e.first(path...); e == nil {
		return ""
	}
	return strings.TrimSpace(string(e.content))
}

// mentions searches the text of the element and of all below it.
func (e *element) mentions(words *regexp.Regexp) bool {
	return e != nil && (words.Match(e.content) || slices.ContainsFunc(e.children, func(c *element) bool { return c.mentions(words) }))
}

func escape(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder cannot fail
	return escaped.String()
}

func envelope(header, body string) string {
	if header != "" {
		header = "<s:Header>" + header + "</s:Header>"
	}
	return `<?xml version="1.0" encoding="UTF-8"?><s:Envelope xmlns:s="` + nsEnvelope + `" xmlns:a="` + nsAddressing +
		`" xmlns:d="` + nsDiscovery + `" xmlns:dn="` + nsNetwork + `" xmlns:tds="` + nsDevice + `" xmlns:tt="` + nsSchema +
		`" xmlns:trt="` + nsMedia + `" xmlns:tr2="` + nsMedia2 + `">` + header + "<s:Body>" + body + "</s:Body></s:Envelope>"
}
