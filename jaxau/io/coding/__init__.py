"""Coding by interval: the readers, what tiers and words mean, whose they are, and the frames that they label."""
