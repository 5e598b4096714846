"""HDR to SDR BT.709, as a chain of FFmpeg's filters.

Light is made linear, moved to BT.709 primaries, and rolled off so that 1000 nits are white while
shadows and mid-tones keep their level. The `scale` filter can do all this in one step, but its
colorimetric intents clip an overcast sky to white, and its perceptual one turns blue to magenta.
"""

from math import log2

import av

_BT709, _PQ, _HLG = 1, 16, 18  # As ITU-T H.273 numbers them.
_PEAK = 1000 / 203
"""The brightest light that is kept, over the reference white of ITU-R BT.2408."""

# From the signal, in register 0, to light as a share of 1000 nits, by ITU-R BT.2100. HLG's system
# gamma of 1.2 is applied to each channel.
_LIGHT = {
    _PQ: "st(0,pow(ld(0),1/78.84375));"
    "10*pow(max(ld(0)-0.8359375,0)/(18.8515625-18.6875*ld(0)),1/0.1593017578125)",
    _HLG: "pow(if(lte(ld(0),0.5),ld(0)*ld(0)/3,"
    "(exp((ld(0)-0.55991073)/0.17883277)+0.28466892)/12),1.2)",
}
# ITU-R BT.2087. Each row sums to 1, so grey stays grey.
_BT2020_TO_BT709 = (
    "rr=1.6605:rg=-0.5877:rb=-0.0728:"
    "gr=-0.1246:gg=1.1329:gb=-0.0083:"
    "br=-0.0181:bg=-0.1006:bb=1.1187"
)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in _LIGHT


def to_sdr(frame: av.VideoFrame) -> list[tuple[str, str]]:
    """The filters, with their arguments, from an HDR `frame` to 16-bit SDR RGB."""
    to_bt709 = [] if frame.color_primaries == _BT709 else [("colorchannelmixer", _BT2020_TO_BT709)]
    return [
        ("format", "gbrp16"),
        _curve(_LIGHT[frame.color_trc]),
        ("format", "gbrpf32"),
        *to_bt709,
        ("exposure", f"{log2(_PEAK)}"),
        ("setparams", "color_trc=linear"),
        ("tonemap", f"mobius:param=0.2:peak={_PEAK}:desat=0"),
        ("format", "gbrp16"),
        _curve("pow(ld(0),1/2.4)"),  # The inverse of a BT.1886 display.
    ]


def _curve(expression: str) -> tuple[str, str]:
    """A filter that maps each channel by `expression`, a function on [0, 1] of register 0."""
    mapping = f"'st(0,val/maxval);maxval*({expression})'"
    return "lutrgb", f"r={mapping}:g={mapping}:b={mapping}"
