package sources

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"gantry/capture"
	"gantry/capture/file"
	"gantry/capture/mjpeg"
	"gantry/capture/rtsp"
	"gantry/capture/usb"
)

func cameraOf(t *testing.T, config Config) *url.URL {
	t.Helper()
	source, err := Open(config, nil)
	if err != nil {
		t.Fatal(err)
	}
	if camera, ok := source.(discreet).Source.(*rtsp.Source); ok {
		return camera.URL
	}
	return source.(discreet).Source.(*mjpeg.Source).URL
}

func TestPasswordsInAndOutOfTheURL(t *testing.T) {
	for _, password := range []string{"QQ", "Q#Q", "Q@Q", "Q:Q", "Q/Q", "Q?Q", "12/QQ", "QQ%", "Q Q", "Q@Q/Q@Q", "#@:/?!^,[QQ", "Q://Q"} {
		for _, rest := range []string{"10.0.0.5/live?a=1", "cam:8554/live", "[::1]:554", "10.0.0.5/user@site", "cam.plant/v?user=a@b"} {
			for _, config := range []Config{
				{URL: "rtsp://admin:" + password + "@" + rest},
				{URL: " RTSP://" + url.UserPassword("admin", password).String() + "@" + rest + "\r\n"},
				{URL: "rtsp://" + rest, Username: "admin", Password: password},
				{URL: "rtsp://admin:old@" + rest, Password: password},
			} {
				address := cameraOf(t, config)
				given, _ := address.User.Password()
				name := address.User.Username()
				if address.User = nil; name != "admin" || given != password || address.String() != "rtsp://"+rest {
					t.Errorf("%q gives %q, %q at %v", config.URL, name, given, address)
				}
				if shown := Redact(config.URL); strings.Contains(shown, "Q") {
					t.Errorf("%q is shown as %q", config.URL, shown)
				}
			}
		}
	}
	if address := cameraOf(t, Config{URL: "http://cam.plant:81/v?user=a@b&pwd=c#d"}); address.User != nil || address.Query().Get("pwd") != "c#d" {
		t.Errorf("an @ and a # in the query give %v", address)
	}
}

func TestRedact(t *testing.T) {
	for given, want := range map[string]string{
		"rtsp://admin:secret@cam:554/live":                         "rtsp://admin:xxxxx@cam:554/live",
		"http://cam/videostream.cgi?user=a&pwd=s@cret&res=8":       "http://cam/videostream.cgi?user=a&pwd=xxxxx&res=8",
		"rtsp://cam/user=admin_password=secret_channel=1":          "rtsp://cam/user=admin_password=xxxxx",
		"http://cam/v.cgi?u=a&p=123&res=640x480":                   "http://cam/v.cgi?u=a&p=xxxxx&res=640x480",
		"http://cam/v.cgi?kennwort=secret&fps=12.5":                "http://cam/v.cgi?kennwort=xxxxx&fps=12.5",
		"http://cam/v.cgi?pwd=se&cret&channel=1":                   "http://cam/v.cgi?pwd=xxxxx&channel=1",
		"rtsp://admin%3Asecret@cam/live":                           "rtsp://xxxxx@cam/live",
		"rtsp://admin:sec/ret10.0.0.5/live":                        "rtsp://admin:xxxxx",
		"rtsp://[fe80::1]:554/cam/realmonitor?channel=1&subtype=0": "rtsp://[fe80::1]:554/cam/realmonitor?channel=1&subtype=0",
		"rtsp://[fe80::1]/live":                                    "rtsp://[fe80::1]/live",
		"admin:secret@cam/live":                                    "admin:xxxxx@cam/live",
		"rtsp://cam:554/live?channel=1":                            "rtsp://cam:554/live?channel=1",
		"clips/12:30@dock/key=1.mp4":                               "clips/12:30@dock/key=1.mp4",
	} {
		if got := Redact(given); got != want {
			t.Errorf("%q is shown as %q, want %q", given, got, want)
		}
	}
}

func TestFiles(t *testing.T) {
	for given, want := range map[string]string{
		"a b#1%20.mp4": "a b#1%20.mp4", "file:///v/a%20b.mp4": "/v/a b.mp4", "file://localhost/v.mp4": "/v.mp4", "./a:b@c": "./a:b@c",
	} {
		source, err := Open(Config{URL: given, Loop: true, Paced: true}, nil)
		if got, ok := source.(*file.Source); !ok || got.Path != want || !got.Loop || !got.Paced || IsLive(given) {
			t.Errorf("%q gives %+v, %v", given, source, err)
		}
	}
}

func TestUSBCameras(t *testing.T) {
	for path, want := range map[string]bool{
		"/dev/video12": true, "/dev/v4l/by-id/usb-A_B-video-index0": true, "/dev/v4l/by-path/pci-0000:00:14.0-usb-0:1:1.0-video-index0": true,
		"/dev/shm/video0": false, "dev/video0": false, "/dev/video0.mp4": false,
	} {
		source, err := Open(Config{URL: path}, nil)
		if camera, ok := source.(*usb.Source); err != nil || ok != want || IsLive(path) != want || ok && camera.Path != path || Redact(path) != path {
			t.Errorf("%s gives %+v, %v, and is shown as %s", path, source, err, Redact(path))
		}
	}
}

func TestBadConfigsNameTheCauseAndNoPassword(t *testing.T) {
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, "empty"},
		{Config{URL: "rtmp://a:secret@cam/"}, `"rtmp" is not supported`},
		{Config{URL: "rtsp://a:secret"}, "not a valid URL"},
		{Config{URL: "rtsp://a:secret@/live"}, "not a valid URL"},
		{Config{URL: "rtsp://a:secret@cam:port/"}, "not a valid URL"},
		{Config{URL: "http://a:secret@cam:70000/"}, "1 to 65535"},
		{Config{URL: "rtsp:/a:secret@cam/"}, "begins with rtsp://"},
		{Config{URL: "a:secret@10.0.0.5:554/live"}, "begins with rtsp://"},
		{Config{URL: "rtsp://cam/", Transport: "quic"}, "tcp or udp"},
		{Config{URL: "rtsp://cam/", Username: "a\r\nX: y", Password: "secret"}, "line break"},
	} {
		if _, err := Open(c.config, nil); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: want %s, got %v", c.config.URL, c.want, err)
		}
	}
}

type failing struct{ err error }

func (f failing) Stream(context.Context, func(capture.Packet)) error { return f.err }

func TestURLQuotedByALibraryIsMasked(t *testing.T) {
	err := discreet{failing{fmt.Errorf("%w: parse rtsp://cam/v?password=secret failed: no user=a_pwd=secret", capture.ErrLoginRefused)}, newMasker(&url.URL{})}.Stream(t.Context(), nil)
	if !errors.Is(err, capture.ErrLoginRefused) || err.Error() != "login refused: parse rtsp://cam/v?password=xxxxx failed: no user=a_pwd=xxxxx" {
		t.Error(err)
	}
}
