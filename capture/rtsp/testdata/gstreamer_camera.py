"""Serves NAME.mkv from the working folder with GStreamer's RTSP server on loopback, and prints the port."""

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer

Gst.init(None)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
for name in ("h264", "h265", "jpeg"):
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(f"( filesrc location={name}.mkv ! matroskademux ! rtp{name}pay name=pay0 )")
    server.get_mount_points().add_factory(f"/{name}", factory)
server.attach(None)
print(server.get_bound_port(), flush=True)
GLib.MainLoop().run()
