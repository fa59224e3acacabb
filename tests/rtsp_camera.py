"""Plays an H.264 file as rtsp://admin:PASSWORD@127.0.0.1:PORT/live. Run by the system's Python.

Given the files of a certificate and its key as well, it speaks rtsps.
"""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import Gio, GLib, Gst, GstRtspServer  # noqa: E402

port, video, password, *key_pair = sys.argv[1:]
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f'( filesrc location="{video}" ! qtdemux ! rtph264pay name=pay0 pt=96 )')
permissions, token = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken()
for permission in ("access", "construct"):
    permissions.add_permission_for_role("viewer", f"media.factory.{permission}", True)
factory.set_permissions(permissions)
token.set_string("media.factory.role", "viewer")
authority = GstRtspServer.RTSPAuth()
authority.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", password), token)
if key_pair:
    authority.set_tls_certificate(Gio.TlsCertificate.new_from_files(*key_pair))
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(authority)
server.get_mount_points().add_factory("/live", factory)
server.attach(None)
GLib.MainLoop().run()
