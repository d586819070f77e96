package camerahttp

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

const (
	maxStill = 32 << 20 // bytes
	// surplusWait is how long more may take to come, after a picture that its stated length has cut off.
	surplusWait = 200 * time.Millisecond
)

var endOfPicture = []byte("\xff\xd9")

// checkStillLength reads a JPEG up to its end or its stated length, and returns what it has read.
// If the picture goes on past that length, the head is left with none.
func (c *conn) checkStillLength(h *head) (body []byte) {
	length, stated := h.length()
	if kind := strings.ToLower(h.kind); !stated || length > maxStill || !strings.HasPrefix(kind, "image/j") {
		return nil
	}
	for len(body) < int(length) {
		from := len(body)
		body = slices.Grow(body, min(int(length)-from, 64<<10))
		n, err := c.source.Read(body[from:min(cap(body), int(length))])
		if body = body[:from+n]; err != nil || bytes.Contains(body[max(0, from-1):], endOfPicture) {
			return body // net/http meets any error again
		}
	}
	// These fail only once the connection is closed.
	_ = c.SetReadDeadline(time.Now().Add(surplusWait))
	if _, err := c.source.Peek(1); err == nil {
		h.lengths = nil
	}
	_ = c.SetReadDeadline(time.Time{})
	return body
}
