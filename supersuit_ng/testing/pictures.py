"""Small pictures of observations, as HTML that needs no other file."""

import base64
import struct
import zlib

import numpy as np

from .._util.html import Markup

_SIDE = 96
"""The longer side of a picture on the page, in pixels."""
_MOST_FRAMES = 4
_BINS = 24


def frames_of(image: np.ndarray) -> list[np.ndarray]:
    """An image as bytes, in colour or as its last grey frames. Channels may come first."""
    if image.ndim == 2:
        image = image[..., None]
    elif image.shape[0] < min(image.shape[1:]):
        image = image.transpose(1, 2, 0)
    stride = max(max(image.shape[:2]) // (2 * _SIDE), 1)
    image = image[::stride, ::stride]
    if image.dtype != np.uint8 or image.max() <= 1:
        values = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
        low = min(values.min(), 0)
        image = (255 * (values - low) / ((values.max() - low) or 1)).astype(np.uint8)
    if image.shape[2] == 3:
        return [image]
    return list(image.transpose(2, 0, 1)[-_MOST_FRAMES:])


def _png(frame: np.ndarray) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width = frame.shape[:2]
    colour_type = 2 if frame.ndim == 3 else 0
    header = struct.pack(">IIBBBBB", width, height, 8, colour_type, 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in frame)  # Each starts with "no filter".
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def picture(frame: np.ndarray) -> Markup:
    """An `img` that holds one of `frames_of`."""
    height, width = (max(round(_SIDE * side / max(frame.shape[:2])), 1) for side in frame.shape[:2])
    data = base64.b64encode(_png(frame)).decode()
    style = "image-rendering:pixelated;border:1px solid #8886;margin:0 3px 0 0;display:inline"
    return Markup(
        f'<img alt="an observation" width="{width}" height="{height}" style="{style}" '
        f'src="data:image/png;base64,{data}">'
    )


def histogram(samples: np.ndarray) -> Markup:
    """Bars for how often values occur, from the lowest on the left to the highest."""
    finite = samples[np.isfinite(samples)]
    spread = np.ptp(finite) if finite.size else 0
    places = (finite - finite.min()) / spread if spread else np.full(finite.size, 0.5)
    counts = np.histogram(places, _BINS, (0, 1))[0]
    heights = np.ceil(28 * np.sqrt(counts / max(counts.max(), 1)))  # So that rare values show.
    # Spans, since some notebook viewers drop SVG.
    bar = '<span style="display:inline-block;width:4px;height:{:.0f}px;background:#4c78a8"></span>'
    bars = "".join(map(bar.format, heights))
    return Markup(f'<span style="white-space:nowrap;border-bottom:1px solid #888">{bars}</span>')
