package kserve

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"gantry/internal/spelling"
	"gantry/pipeline/tensor"
)

const (
	maxFormParts      = 100
	howToSendPictures = "send a JPEG or PNG file with `curl --data-binary @photo.jpg` or `curl -F image=@photo.jpg`"
)

// detectRequest is a picture, and the settings from the query and the form.
type detectRequest struct {
	file     *tensor.Buffer // a length prefix, then the file
	settings url.Values
}

func (d *detectRequest) size() int { return len(d.file.Bytes()) - lengthPrefix }

func readDetectRequest(x *httpExchange, reader *bodyReader) (*detectRequest, error) {
	settings, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return nil, invalid("the query is malformed: %w; write it as ?confidence=0.5&classes=person,car", err)
	}
	d := &detectRequest{settings: settings}
	if d.file, err = reader.rest(lengthPrefix); err != nil {
		return nil, err
	}
	if kind, details, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		if err := d.readForm(details["boundary"], reader.ticket); err != nil {
			return nil, err
		}
	}
	known := []string{"model", "confidence", "iou", "classes"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(known, name) {
			return nil, invalid("%q is not a setting; %s", name, advise(name, known, "settings"))
		}
		if name != "classes" && len(settings[name]) > 1 {
			return nil, invalid("%s is given %d times; give it once", name, len(settings[name]))
		}
	}
	if d.size() == 0 {
		return nil, invalid("the request has no picture; %s", howToSendPictures)
	}
	binary.LittleEndian.PutUint32(d.file.Bytes(), uint32(d.size()))
	return d, nil
}

// readForm replaces the body by the one file in it, whatever its field is called. The other fields are settings.
func (d *detectRequest) readForm(boundary string, t *ticket) error {
	if err := t.reserve(int64(d.size())); err != nil {
		return err
	}
	form := multipart.NewReader(bytes.NewReader(d.file.Bytes()[lengthPrefix:]), boundary)
	contents := bytes.NewBuffer(make([]byte, 0, d.size()+maxFormParts*lengthPrefix+bytes.MinRead))
	var file []byte
	for count := 0; ; count++ {
		part, err := form.NextRawPart()
		if errors.Is(err, io.EOF) && file == nil {
			return invalid("the form has no file, which in curl takes an @; %s", howToSendPictures)
		} else if errors.Is(err, io.EOF) {
			d.file = tensor.Wrap(file)
			return nil
		}
		start := contents.Len()
		if err == nil {
			contents.Write(make([]byte, lengthPrefix))
			_, err = contents.ReadFrom(part)
		}
		if err != nil {
			return invalid("the form is malformed: %w; %s", err, howToSendPictures)
		}
		switch value := contents.Bytes()[start:]; {
		case count == maxFormParts:
			return invalid("the form has over %d fields, which is the limit", maxFormParts)
		case part.FileName() == "" && !strings.HasPrefix(part.Header.Get("Content-Type"), "image/") && len(value) <= smallBody:
			d.settings.Add(part.FormName(), string(value[lengthPrefix:]))
		case file != nil:
			return invalid("the form has several files; send one picture in each request")
		default:
			file = value
		}
	}
}

// thresholds are the request parameters of the NMS step.
func (d *detectRequest) thresholds() (parameters, error) {
	values := parameters{}
	for _, name := range []string{"confidence", "iou"} {
		if text := strings.TrimSpace(d.settings.Get(name)); text != "" {
			number, err := strconv.ParseFloat(text, 64)
			if inRange := number >= 0 && number <= 1; err != nil || !inRange {
				return nil, invalid("%s is %q, and must be a number from 0 to 1, such as 0.5", name, text)
			}
			values[name] = number
		}
	}
	return values, nil
}

// classes are the labels asked for, or none for all. A misspelt one is an error, as it would read as an empty room.
func (d *detectRequest) classes(labels []string) (map[string]bool, error) {
	wanted := map[string]bool{}
	for _, list := range d.settings["classes"] {
		names := strings.SplitSeq(list, ",")
		if slices.Contains(labels, list) { // a label may hold a comma
			names = slices.Values([]string{list})
		}
		for name := range names {
			if name = strings.TrimSpace(name); name == "" {
				continue
			}
			if !slices.Contains(labels, name) {
				known := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" })
				return nil, invalid("classes: the model has no label %q; %s", name, advise(name, known, "labels"))
			}
			wanted[name] = true
		}
	}
	return wanted, nil
}

// advise bounds the word, which is the client's, as each of its letters is compared with every known one.
func advise(word string, known []string, kinds string) string {
	const longest = 100
	return spelling.Advice(word[:min(len(word), longest)], known, kinds)
}
