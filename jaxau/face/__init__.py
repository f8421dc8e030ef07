"""From pixels to meshes, and from meshes to muscles. Google's face networks run here as JAX functions."""

from jaxau.face import detector, graph, mesh, muscles
from jaxau.face.head import frontal
from jaxau.face.tracker import Tracker, find_face
from jaxau.face.tracks import Track, track

__all__ = ["Track", "Tracker", "detector", "find_face", "frontal", "graph", "mesh", "muscles", "track"]
