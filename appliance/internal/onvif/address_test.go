package onvif

import (
	"strings"
	"testing"
)

// Nothing here opens a socket.

func TestAddressesAsTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"192.0.2.1": "http://192.0.2.1" + devicePath, "cam.example:8080": "http://cam.example:8080" + devicePath,
		"2001:db8::1": "http://[2001:db8::1]" + devicePath, "[2001:db8::1]:81": "http://[2001:db8::1]:81" + devicePath,
		"fe80::1%eth0": "http://[fe80::1%25eth0]" + devicePath, "HTTPS://cam/": "https://cam" + devicePath, "http://cam/a?b": "http://cam/a?b",
	} {
		if targets, err := namedTargets([]string{typed}); err != nil || targets[0].services[0].String() != want {
			t.Errorf("%q: %v, %v", typed, targets, err)
		}
	}
	for _, typed := range []string{"", "192.0.2.0/24", "rtsp://cam/1", "cam:99999", "a b", "0.0.0.0", "239.255.255.250", "http://u:hunter2@cam", "http://:80"} {
		if err := (Options{Addresses: []string{typed}}).Check(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", typed, err)
		}
	}
}

func TestStreamURL(t *testing.T) {
	for given, want := range map[string]string{
		"rtsp://10.0.0.5:8554/a?b=1&c=2":   "rtsp://cam:8554/a?b=1&c=2",
		"RTSP://[fe80::1]/a":               "rtsp://cam/a",
		"rtsp:///a":                        "rtsp://cam/a",
		"rtsp://u:12/3@x/a":                "rtsp://cam/a",
		"rtsp://other:p@s#s@x/a":           "rtsp://cam/a",
		"rtsp://x/a@b c\x1b#d":             "rtsp://cam/a%40b%20c%1B%23d",
		"rtsp://x/v?usr=u&pwd=12/3&n=1":    "rtsp://cam/v?usr=u&pwd=PASSWORD&n=1",
		"rtsp://x/v?auth=dToxMi8z":         "rtsp://cam/v?auth=PASSWORD",
		"rtsp://x/password=a_b_channel=1":  "rtsp://cam/password=PASSWORD_channel=1",
		"rtsp://x/password=_channel=1.sdp": "rtsp://cam/password=_channel=1.sdp",
		"file:///video.mp4":                "", "http://x/a": "", "rtsp://x:0/a": "", "": "",
	} {
		if got, _, err := streamURL(given, "cam", account{"u", "12/3"}); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", given, got, err, want)
		}
	}
}

func TestRepliesAsDevicesWriteThem(t *testing.T) {
	named := func(name string) string { return soap("", "<x:Name>"+name+"</x:Name>") }
	declared := func(encoding, text string) string {
		return strings.Replace(text, "?>", ` encoding="`+encoding+`"?>`, 1)
	}
	for reply, want := range map[string]string{
		"\uFEFF" + named("a") + "\x00junk":              "a",
		named("a?b=1&c=2&amp;d"):                        "a?b=1&c=2&d",
		named("a\x1b&#27;&#x1B;b"):                      "a   b",
		named("<![CDATA[<a>]]>"):                        "<a>",
		named("T\xfcr"):                                 "T?r",
		declared("ISO-8859-1", named("T\xfcr")):         "Tür",
		declared("GB2312", named("\xc3\xc5")):           "门",
		`<!DOCTYPE a [<!ENTITY e "x">]>` + named("&e;"): "&e;",
	} {
		if root, err := parse([]byte(reply)); root.text("s:Body", "tt:Name") != want {
			t.Errorf("%q: got %q, %v", reply, root.text("s:Body", "tt:Name"), err)
		}
	}
}
