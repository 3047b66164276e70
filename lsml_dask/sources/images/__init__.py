"""Decoding: from the bytes of an image file to a small sRGB array."""

# Raise this when a file comes to decode to visibly other pixels, so that stores describe their pictures anew.
DECODER_VERSION = 2
