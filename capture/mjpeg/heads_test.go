package mjpeg_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gantry/capture"
	"gantry/capture/internal/testvideo"
)

func TestHeadsThatOnlyBrowsersTake(t *testing.T) {
	pictures := [][]byte{testvideo.JPEG(t, 1, 64), testvideo.JPEG(t, 2, 32)}
	var body, chunks string
	for _, picture := range pictures {
		whole := fmt.Sprintf("--B\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n", len(picture), picture)
		body, chunks = body+whole, chunks+fmt.Sprintf("%x\r\n%s\r\n%x\r\n%s\r\n", 300, whole[:300], len(whole)-300, whole[300:])
	}
	const kind = "Content-Type: multipart/x-mixed-replace;boundary=B\r\n"
	const ok = "HTTP/1.1 200 OK\r\n" + kind
	for name, response := range map[string]string{
		"length 0 on the stream":        ok + "Content-Length: 0\r\n\r\n" + body,
		"first picture's length":        ok + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(pictures[0])) + body,
		"length -1":                     ok + "Content-Length: -1\r\n\r\n" + body,
		"two lengths":                   ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n" + body,
		"line with no colon":            ok + "no-cache\r\nBad Name: x\r\nServer: a\x00b\r\n\r\n" + body,
		"indented headers":              "HTTP/1.1 200 OK\r\n " + kind + "\r\n" + body,
		"no blank line":                 ok + body,
		"blank line first":              "\r\n" + ok + "\r\n" + body,
		"odd status line":               "HTTP/1.1  200OK\r\n" + kind + "\r\n" + body,
		"no version":                    "HTTP 200 OK\r\n" + kind + "\r\n" + body,
		"ICY":                           "ICY 200 OK\r\n" + kind + "\r\n" + body,
		"no status line":                kind + "\r\n" + body,
		"no head":                       body,
		"bare pictures":                 string(pictures[0]) + string(pictures[1]),
		"100 Continue":                  "HTTP/1.1 100 Continue\r\n\r\n" + ok + "\r\n" + body,
		"identity encoding":             ok + "Transfer-Encoding: identity\r\n\r\n" + body,
		"chunks":                        ok + "Transfer-Encoding: chunked\r\n\r\n" + chunks,
		"chunks announced twice":        ok + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks,
		"chunks announced, none sent":   ok + "Transfer-Encoding: chunked\r\n\r\n" + body,
		"chunks in HTTP/1.0":            "HTTP/1.0 200 OK\r\n" + kind + "Transfer-Encoding: chunked\r\n\r\n" + chunks,
		"a second head inside the body": ok + "\r\n" + ok + "\r\n" + body,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests atomic.Int32
			got, err := take(t, open(t, serve(t, func(w http.ResponseWriter, r *http.Request) { requests.Add(1); raw(response)(w, r) }), nil), 2)
			if err != nil || !same(got, pictures) || requests.Load() != 1 {
				t.Errorf("%d packets from %d requests, %v", len(got), requests.Load(), err)
			}
		})
	}
}

func TestHeadsThatAreNoUse(t *testing.T) {
	for want, response := range map[string]string{
		"does not speak HTTP": strings.Repeat("SSH-2.0\r\n", 8000),
		"KiB of headers":      "HTTP/1.1 200 OK\r\n" + strings.Repeat("A: b\r\n", 12000),
	} {
		if _, err := take(t, open(t, serve(t, raw(response)), url.User("u")), 1); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

// The timeout is far off, so only a second connection beside the first can bring the picture.
func TestSilentConnectionIsOvertakenByANewOne(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	stream := raw(multipart + part + string(testvideo.JPEG(t, 1, 16)))
	source := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			raw(multipart)(w, r)
		} else {
			stream(w, r)
		}
	}), nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	capture.Supervise(ctx, source, capture.Options{PictureTimeout: time.Hour, Deliver: func(capture.Packet) { cancel() }})
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Error("no picture came")
	}
}
