"""The flags of the usual quality bands: of cloud and its shadow, and of invalid pixels."""

from ..scene import Flags

# Shadow, cloud and cirrus; no data and defects.
SCL = Flags((3, 8, 9, 10)), Flags((0, 1))
# Dilated cloud, cirrus, cloud and shadow; fill.
QA_PIXEL = Flags(bits=0b11110), Flags(bits=1)
# That of HLS: cloud, its neighbourhood and shadow; fill.
FMASK = Flags(bits=0b1110), Flags((255,))
