package decode

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

const (
	convertIt   = "convert it to JPEG or PNG"
	sendOneShot = "send one frame of it as a JPEG or PNG"
	sendBytes   = "send the bytes of the image file itself"
	checkSource = "check the address and login that it was fetched with"
)

// notAnImage says what data seems to be instead, and what to do about it.
func notAnImage(data []byte) error {
	if len(data) == 0 {
		return errors.New("the image is empty; " + sendBytes)
	}
	head := data[:min(len(data), 512)]
	kind, advice := bySignature(head)
	if kind == "" {
		kind, advice = byContentType(head)
	}
	if kind == "" {
		return fmt.Errorf("not a JPEG or PNG: its %d bytes begin % x; %s", len(data), head[:min(len(head), 8)], sendBytes)
	}
	return fmt.Errorf("not a JPEG or PNG: it looks like %s; %s", kind, advice)
}

// bySignature knows the formats that net/http does not.
func bySignature(head []byte) (kind, advice string) {
	const decodeIt = "decode the base64 and send the bytes"
	for _, s := range []struct {
		offset                  int
		signature, kind, advice string
	}{
		{0, "II*\x00", "a TIFF image", convertIt},
		{0, "MM\x00*", "a TIFF image", convertIt},
		{0, "\xff\x0a", "a JPEG XL image", convertIt},
		{4, "JXL ", "a JPEG XL image", convertIt},
		{4, "jP  ", "a JPEG 2000 image", convertIt},
		{4, "ftypavi", "an AVIF image", convertIt},
		{4, "ftyphe", "a HEIC image", convertIt},
		{4, "ftypmif1", "a HEIC image", convertIt},
		{4, "ftyp", "an MP4 or QuickTime video", sendOneShot},
		{0, "\x00\x00\x00\x01", "H.264 or H.265 video", sendOneShot},
		{0, "/9j/", "a JPEG as base64 text", decodeIt},
		{0, "iVBORw0KGg", "a PNG as base64 text", decodeIt},
		{0, "data:", "a data URL with base64 text", decodeIt},
		{0, "\xef\xbf\xbd\xef\xbf\xbd", "a JPEG that was read as text", "read and send it in binary mode"},
		{0, "\xc3\xbf\xc3\x98", "a JPEG that was read as text", "read and send it in binary mode"},
		{0, "\x89PNG", "a PNG that is cut off or was copied as text", "send the whole file in binary mode"},
		{0, "--", "a multipart form or stream", sendBytes},
		{0, "http://", "a URL", sendBytes},
		{0, "https://", "a URL", sendBytes},
		{0, "<svg", "an SVG drawing", convertIt},
		{0, "{\"", "JSON text", sendBytes},
	} {
		if len(head) > s.offset && bytes.HasPrefix(head[s.offset:], []byte(s.signature)) {
			return s.kind, s.advice
		}
	}
	return "", ""
}

func byContentType(head []byte) (kind, advice string) {
	contentType, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch contentType {
	case "image/gif":
		return "a GIF image", convertIt
	case "image/webp":
		return "a WebP image", convertIt
	case "image/bmp":
		return "a BMP image", convertIt
	case "application/pdf":
		return "a PDF document", convertIt
	case "application/zip", "application/x-gzip":
		return "a compressed archive", "unpack it first"
	case "video/avi", "video/webm":
		return "a video", sendOneShot
	case "text/html":
		return "an HTML page", checkSource
	case "text/xml":
		return "an XML document", checkSource
	case "text/plain":
		return "text", sendBytes
	}
	return "", ""
}
