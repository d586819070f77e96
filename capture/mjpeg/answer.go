package mjpeg

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"gantry/capture/internal/jpegscan"
)

const (
	// unlabelledJunk is how far a body that does not say it is multipart is searched for its first picture.
	unlabelledJunk = 64 << 10
	// secondPictureWait tells a stream that is labelled as an image from a still picture whose body is never ended.
	secondPictureWait = 500 * time.Millisecond
	pageBytes         = 4 << 10
)

var markup = regexp.MustCompile(`(?is)<script.*?(?:</script>|$)|<style.*?(?:</style>|$)|<[^>]*(?:>|$)`)

// fetch makes one request and delivers the pictures in the answer. It returns nil only after a still picture.
func (v *visit) fetch(ctx context.Context) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	response, err := v.client.get(ctx)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	kind, _, _ := strings.Cut(strings.ToLower(response.Header.Get("Content-Type")), ";")
	if strings.HasPrefix(kind, "multipart/") {
		v.polled = false
		return v.stream(jpegscan.New(response.Body), kind)
	}

	var page opening
	scanner := jpegscan.New(io.TeeReader(response.Body, &page))
	scanner.MaxJunk = unlabelledJunk
	isImage := strings.HasPrefix(kind, "image/")
	sized := isImage && response.ContentLength > 0 && response.ContentLength <= jpegscan.MaxPicture
	picture, err := scanner.Next()
	if !sized && errors.Is(err, jpegscan.ErrDamaged) {
		picture, err = v.next(scanner)
	}
	if err != nil {
		return page.explain(kind, err)
	}
	v.emit(picture)
	if sized {
		discard(response.Body) // any further JPEG in it is a preview, or what the camera's buffer held before
		return nil
	}

	scanner.MaxJunk = jpegscan.MaxPicture
	wait := time.AfterFunc(max(v.interval, secondPictureWait), hangUp)
	if !isImage {
		wait.Stop()
	}
	picture, err = v.next(scanner)
	if wait.Stop(); err == nil && ctx.Err() == nil {
		v.polled = false
		v.emit(picture)
		return v.stream(scanner, kind)
	}
	return nil
}

func (v *visit) stream(scanner *jpegscan.Scanner, kind string) error {
	for {
		picture, err := v.next(scanner)
		if errors.Is(err, jpegscan.ErrNoPicture) && v.first.IsZero() {
			return noPictures(kind, "")
		} else if err != nil {
			return err
		}
		v.emit(picture)
	}
}

// next passes over damaged pictures.
func (v *visit) next(scanner *jpegscan.Scanner) ([]byte, error) {
	for {
		picture, err := scanner.Next()
		if !errors.Is(err, jpegscan.ErrDamaged) {
			return picture, err
		}
		v.dropped(err)
	}
}

// opening keeps the first bytes of a body, as many cameras send their error pages with status 200.
type opening []byte

func (o *opening) Write(data []byte) (int, error) {
	*o = append(*o, data[:min(len(data), pageBytes-len(*o))]...)
	return len(data), nil
}

// explain says why a body gave no picture.
func (o *opening) explain(kind string, err error) error {
	text := strings.ToValidUTF8(string(*o), string(utf8.RuneError))
	switch {
	case len(*o) == 0 && errors.Is(err, io.EOF):
		return errors.New("the camera's answer is empty; it may be starting, or have no picture on this channel")
	case len(*o) == 0:
		return err
	case strings.Contains(string(*o), jpegscan.Start) && !errors.Is(err, jpegscan.ErrNoPicture):
		return errors.New("the camera's picture is cut off or damaged; check the network, or lower the picture's size")
	case strings.ContainsFunc(text, func(c rune) bool { return unicode.IsControl(c) && !unicode.IsSpace(c) }):
		return noPictures(kind, "")
	}
	return noPictures(kind, strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(text, " "))), " "))
}

func noPictures(kind, words string) error {
	if words != "" {
		words = fmt.Sprintf(", which says %.120q", words)
	}
	return fmt.Errorf("this URL gives %.60q with no JPEG pictures in it%s; use the URL of the camera's JPEG picture, or of its MJPEG or RTSP stream",
		kind, words)
}
