// Package sources chooses the capture.Source for a camera's URL or a file's path.
package sources

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"
	"unicode"

	"gantry/capture"
	"gantry/capture/file"
	"gantry/capture/mjpeg"
	"gantry/capture/rtsp"
	"gantry/capture/usb"
)

// Config names a camera or a file.
type Config struct {
	// URL is rtsp://, rtsps://, http://, https://, file://, or the path of a file or a USB camera.
	URL string
	// Username and Password each take the place of the one in the URL.
	Username, Password string
	// Transport is tcp (or empty) or udp. Only RTSP has the choice.
	Transport string
	// Trust is for rtsps:// and https://.
	Trust Trust
	// Interval is the time between pictures, for a camera that must be asked for each. Zero means 200 ms.
	Interval time.Duration
	// Loop repeats a file for ever. Paced plays it in real time, rather than as fast as it is taken.
	Loop, Paced bool
}

// Open checks a config and returns its source. It contacts nothing, and opens no file but a CA file. log may be nil.
func Open(config Config, log *slog.Logger) (capture.Source, error) {
	transport := strings.ToLower(strings.TrimSpace(config.Transport))
	if transport != "" && transport != "tcp" && transport != "udp" {
		return nil, fmt.Errorf("transport is %q; use tcp or udp", config.Transport)
	}
	if usbPath.MatchString(config.URL) {
		return &usb.Source{Path: config.URL, Interval: config.Interval, Log: log}, nil
	}
	switch scheme, rest := splitScheme(config.URL); scheme {
	case "", "file":
		path, err := filePath(scheme, rest)
		if err != nil {
			return nil, err
		}
		return &file.Source{Path: path, Loop: config.Loop, Paced: config.Paced, Log: log}, nil
	case "rtsp", "rtsps", "http", "https":
		address, err := cameraURL(scheme, rest)
		if err == nil {
			address.User, err = chooseLogin(address.User, config)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Redact(config.URL), err)
		}
		trusted, err := config.Trust.tlsConfig()
		if err != nil {
			return nil, err
		}
		secrets := newMasker(address)
		if scheme == "rtsp" || scheme == "rtsps" {
			return discreet{&rtsp.Source{URL: address, UDP: transport == "udp", TLS: trusted, Log: secrets.logger(log)}, secrets}, nil
		}
		return discreet{&mjpeg.Source{URL: address, Interval: config.Interval, TLS: trusted, Log: secrets.logger(log)}, secrets}, nil
	default:
		return nil, fmt.Errorf("%s: the scheme %q is not supported; use rtsp://, rtsps://, http://, https:// or a file's path", Redact(config.URL), scheme)
	}
}

// Check returns what Open would refuse in it.
func (t Trust) Check() error {
	_, err := t.tlsConfig()
	return err
}

// IsLive reports whether a URL names a camera rather than a file.
func IsLive(address string) bool {
	scheme, _ := splitScheme(address)
	return scheme != "" && scheme != "file" || usbPath.MatchString(address)
}

// Login returns the login in a camera's URL as Open reads it, or nil. It has no password if the URL has no colon in it.
func Login(address string) *url.Userinfo {
	scheme, rest := splitScheme(address)
	if scheme == "" || scheme == "file" {
		return nil
	}
	user, _ := splitLogin(rest)
	return user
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
