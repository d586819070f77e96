package config

import "testing"

func TestSourceAtIsWhatSuchACameraWouldHave(t *testing.T) {
	s := newSite(t)
	for _, url := range []string{"rtsp://127.0.0.1/a", "rtsp://own@127.0.0.1/a", "rtsp://own:other@127.0.0.1/a"} {
		config := s.load("models: {repository: models}\ncamera_defaults: {username: viewer, password: shared, transport: udp}\ncameras: [{name: dock, url: '" + url + "'}]")
		want := config.Cameras[0].Source
		want.Interval = 0
		equal(t, config.SourceAt(url), want)
	}
}
