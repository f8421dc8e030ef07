"""Face tracking with Google's MediaPipe networks, run locally through LiteRT."""

from jaxau.face.tracker import Track, track

__all__ = ["Track", "track"]
