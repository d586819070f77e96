// Package sources chooses the capture.Source for a camera's URL or a file's path.
package sources

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"unicode"

	"gantry/capture"
	"gantry/capture/file"
	"gantry/capture/mjpeg"
	"gantry/capture/rtsp"
)

// Config names a camera or a file.
type Config struct {
	// URL is rtsp://, http://, https://, file:// or a path.
	URL string
	// Username and Password each take the place of the one in the URL.
	Username, Password string
	// Transport is tcp (or empty) or udp. Only RTSP has the choice.
	Transport string
	// Loop repeats a file for ever. Paced plays it in real time, rather than as fast as it is taken.
	Loop, Paced bool
}

// Open checks a config and returns its source. It contacts nothing and opens no file. log may be nil.
func Open(config Config, log *slog.Logger) (capture.Source, error) {
	transport := strings.ToLower(strings.TrimSpace(config.Transport))
	if transport != "" && transport != "tcp" && transport != "udp" {
		return nil, fmt.Errorf("transport is %q; use tcp or udp", config.Transport)
	}
	switch scheme, rest := splitScheme(config.URL); scheme {
	case "", "file":
		path, err := filePath(scheme, rest)
		if err != nil {
			return nil, err
		}
		return &file.Source{Path: path, Loop: config.Loop, Paced: config.Paced, Log: log}, nil
	case "rtsp", "http", "https":
		address, err := cameraURL(scheme, rest)
		if err == nil {
			address.User, err = chooseLogin(address.User, config)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Redact(config.URL), err)
		}
		if scheme == "rtsp" {
			return discreet{&rtsp.Source{URL: address, UDP: transport == "udp", Log: log}}, nil
		}
		return discreet{&mjpeg.Source{URL: address, Log: log}}, nil
	default:
		return nil, fmt.Errorf("%s: the scheme %q is not supported; use rtsp://, http://, https:// or a file's path", Redact(config.URL), scheme)
	}
}

// IsLive reports whether a URL names a camera rather than a file.
func IsLive(address string) bool {
	scheme, _ := splitScheme(address)
	return scheme != "" && scheme != "file"
}

func chooseLogin(inURL *url.Userinfo, config Config) (*url.Userinfo, error) {
	password, _ := inURL.Password()
	username, password := cmp.Or(config.Username, inURL.Username()), cmp.Or(config.Password, password)
	switch {
	case strings.ContainsFunc(username, unicode.IsControl):
		return nil, errors.New("the username holds a line break or another control character")
	case username == "" && password == "":
		return nil, nil
	}
	return url.UserPassword(username, password), nil
}
