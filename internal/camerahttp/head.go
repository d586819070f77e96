package camerahttp

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// Tapo cameras send what is left of the request before their status line.
	statusLine = regexp.MustCompile(`(?i)(?:HTTP(?:/(\d(?:\.\d)?))?|^ICY)[ \t]+([1-5]\d\d)`)
	headerLine = regexp.MustCompile(`^([\w-]+)[ \t]*:[ \t]*(.*)$`)
	controls   = regexp.MustCompile(`[\x00-\x08\x0a-\x1f\x7f]`)
)

// head gathers the status and headers of one answer.
type head struct {
	version  string
	status   int
	headers  []string
	kind     string   // the first Content-Type
	lengths  []string // each Content-Length
	chunked  bool
	junk     []byte // the last line before the status
	complete bool   // its blank line has come
}

func (h *head) begun() bool { return h.status != 0 || h.kind != "" }

func (h *head) add(raw []byte) error {
	line := strings.TrimSpace(controls.ReplaceAllString(string(raw), ""))
	header := headerLine.FindStringSubmatch(line)
	switch status := statusLine.FindStringSubmatch(line); {
	case line == "" && h.status/100 == 1:
		*h = head{}
	case line == "":
		h.complete = h.complete || h.begun()
	case !h.begun() && strings.HasPrefix(line, "RTSP/"):
		return ErrRTSP
	case !h.begun() && status != nil:
		*h = head{version: status[1], complete: h.complete}
		h.status, _ = strconv.Atoi(status[2])
	case (raw[0] == ' ' || raw[0] == '\t') && header == nil && len(h.headers) > 0:
		h.headers[len(h.headers)-1] += " " + line
	case header != nil:
		h.addHeader(header[1], header[2])
	default:
		h.junk = raw
	}
	return nil
}

func (h *head) addHeader(name, value string) {
	switch strings.ToLower(name) {
	case "content-type":
		h.kind = cmp.Or(h.kind, value)
	case "content-length":
		h.lengths = slices.Compact(append(h.lengths, value))
	case "transfer-encoding":
		h.chunked = h.chunked || strings.Contains(strings.ToLower(value), "chunked")
	case "trailer": // net/http refuses some of its values
	default:
		h.headers = append(h.headers, name+": "+value)
	}
}

// length returns the body's length, if the head states one that can be believed. That of a stream never can:
// it is 0, the first picture's, or a large number that the stream outgrows.
func (h *head) length() (uint64, bool) {
	stream := h.status/100 == 2 && strings.HasPrefix(strings.ToLower(h.kind), "multipart/")
	if stream || len(h.lengths) != 1 {
		return 0, false
	}
	n, err := strconv.ParseUint(h.lengths[0], 10, 63)
	return n, err == nil
}

func (h *head) bytes() []byte {
	var out bytes.Buffer
	version := "1.0"
	if h.version == "1.1" || h.chunked { // net/http reads no chunks in 1.0
		version = "1.1"
	}
	fmt.Fprintf(&out, "HTTP/%s %d\r\n", version, cmp.Or(h.status, 200))
	for _, header := range h.headers {
		out.WriteString(header + "\r\n")
	}
	if h.kind != "" {
		out.WriteString("Content-Type: " + h.kind + "\r\n")
	}
	if length, stated := h.length(); h.chunked {
		out.WriteString("Transfer-Encoding: chunked\r\n")
	} else if stated {
		fmt.Fprintf(&out, "Content-Length: %d\r\n", length)
	}
	out.WriteString("\r\n")
	return out.Bytes()
}
