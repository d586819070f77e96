package sources

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"gantry/capture"
)

// shortestSecret is the least length that is looked for in a camera's words, where a shorter one would match by chance.
const shortestSecret = 4

var (
	// A word in an error that may be a URL or a part of one.
	quotedURL = regexp.MustCompile(`\S*[/?=]\S*`)
	// Errors put what a camera has said in quotes.
	quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// masker hides a camera's passwords in errors, since cameras repeat URLs and logins in their answers.
type masker struct{ secrets *strings.Replacer }

func newMasker(address *url.URL) masker {
	password, _ := address.User.Password()
	secrets, target := []string{password}, address.RequestURI()
	for _, span := range secretParameters(target) {
		secrets = append(secrets, target[span[0]:span[1]], unescape(target[span[0]:span[1]]))
	}
	if password != "" { // as a Basic login carries it
		secrets = append(secrets, base64.RawStdEncoding.EncodeToString([]byte(address.User.Username()+":"+password)))
	}
	var pairs []string
	for _, secret := range secrets {
		if quoted := strconv.Quote(secret); len(secret) >= shortestSecret {
			pairs = append(pairs, quoted[1:len(quoted)-1], mask, url.QueryEscape(secret), mask)
		}
	}
	return masker{strings.NewReplacer(pairs...)}
}

func (m masker) mask(cause error) error {
	if cause == nil {
		return nil
	}
	text := quotation.ReplaceAllStringFunc(cause.Error(), m.secrets.Replace)
	return maskedError{quotedURL.ReplaceAllStringFunc(text, redact), cause}
}

// logger returns one that masks the errors which a source logs without ending. It is nil for nil.
func (m masker) logger(log *slog.Logger) *slog.Logger {
	if log == nil {
		return nil
	}
	return slog.New(maskingHandler{log.Handler(), m})
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string        { return e.text }
func (e maskedError) Is(target error) bool { return errors.Is(e.cause, target) }

// discreet is a source whose errors are masked.
type discreet struct {
	capture.Source
	masker masker
}

func (d discreet) Stream(ctx context.Context, deliver func(capture.Packet)) error {
	return d.masker.mask(d.Source.Stream(ctx, deliver))
}

type maskingHandler struct {
	slog.Handler
	masker masker
}

func (h maskingHandler) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		if err, ok := attr.Value.Any().(error); ok {
			attr.Value = slog.AnyValue(h.masker.mask(err))
		}
		masked.AddAttrs(attr)
	}
	return h.Handler.Handle(ctx, masked)
}

func (h maskingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return maskingHandler{h.Handler.WithAttrs(attrs), h.masker}
}

func (h maskingHandler) WithGroup(name string) slog.Handler {
	return maskingHandler{h.Handler.WithGroup(name), h.masker}
}
