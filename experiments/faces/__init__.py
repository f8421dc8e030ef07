"""Simulated faces with exact AU levels: real photographs, moved by a 3D rig and filmed in many ways."""
