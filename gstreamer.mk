# Reads from an RTSP server that shares no code with Gantry. Not part of `make test`, as it is slow to install.
GSTREAMER_PACKAGES := ffmpeg python3-gi gir1.2-gst-rtsp-server-1.0 gstreamer1.0-plugins-good

.PHONY: gstreamer-test

gstreamer-test:
	@dpkg -s $(GSTREAMER_PACKAGES) >/dev/null 2>&1 || { echo "first run: sudo apt-get install $(GSTREAMER_PACKAGES)" >&2; exit 1; }
	GANTRY_TEST_GSTREAMER=1 go test -count=1 -run GStreamer ./capture/rtsp
