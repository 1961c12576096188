"""Frames as a GIF. Each is written as it comes, and only where it differs from the one before."""

from collections.abc import Iterable

import numpy as np
from PIL import GifImagePlugin, Image

from spider_gym.support import Array
from spider_gym.support.checks import real_number

_COLOURS = 63  # a frame's own, beside the transparent index 0
_CLOSE_ENOUGH = 5000  # a colour's squared error times its pixels: rare shades cost bytes and do not show
_LAST_SECONDS = 3.0


def gif(frames: Iterable[Array], seconds_per_frame: float = 0.4) -> bytes:
    """Return a looping GIF of uint8[height, width, 3] frames, which pauses on the last one."""
    # Browsers slow down anything quicker than two hundredths of a second.
    seconds = real_number("seconds_per_frame", seconds_per_frame, 0.02, 60)
    frames = iter(frames)
    frame, before = next(frames, None), None
    if frame is None:
        raise ValueError("an animation needs at least one frame")
    shape = np.shape(frame)
    parts: list[bytes] = []
    while frame is not None:
        pixels = _packed(frame, shape)
        if before is None:
            blank = Image.new("P", (shape[1], shape[0]))
            parts += GifImagePlugin.getheader(blank, info={"loop": 0})[0]
        frame = next(frames, None)
        parts += _patch(pixels, before, max(seconds, _LAST_SECONDS) if frame is None else seconds)
        before = pixels
    return b"".join([*parts, b";"])


def _packed(frame: Array, shape: tuple[int, ...]) -> Array:
    """Return a frame as uint32[height, width], with each pixel's colour in one number."""
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.shape != shape or shape[2:] != (3,):
        raise ValueError(
            f"frames must be uint8[height, width, 3] and of one size, not {frame.dtype}{list(frame.shape)}"
        )
    return np.asarray(Image.fromarray(frame).convert("RGBX")).view("<u4")[..., 0]


def _patch(pixels: Array, before: Array | None, seconds: float) -> list[bytes]:
    changed = np.ones(pixels.shape, np.bool_) if before is None else pixels != before
    changed[0, 0] |= not changed.any()  # a frame cannot be empty
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    colours, which, counts = np.unique(pixels[changed], return_inverse=True, return_counts=True)
    palette, nearest = _palette(colours.view(np.uint8).reshape(-1, 4)[:, :3], counts)
    indexes = np.zeros(changed[box].shape, np.uint8)
    indexes[changed[box]] = nearest[which] + 1
    image = Image.fromarray(indexes)
    image.putpalette(bytes(3) + palette.tobytes())
    corner = int(columns[0]), int(rows[0])
    duration = 10 * round(100 * seconds)
    # Pillow's own writer would hold every frame until the end.
    return GifImagePlugin.getdata(
        image, corner, duration=duration, disposal=1, transparency=0, include_color_table=True
    )


def _palette(colours: Array, counts: Array) -> tuple[Array, Array]:
    """Return a palette of a few of the colours, and each colour's nearest index in it.

    Each pick removes the largest error left. Averaged colours would leave patches in the felt.
    """
    points = colours.astype(np.int64)
    error, nearest = np.full(len(points), 1 << 20), np.zeros(len(points), np.uint8)
    picks: list[int] = []
    while len(picks) < _COLOURS and (error * counts).max() > _CLOSE_ENOUGH:
        pick = int((error * counts).argmax())
        distance = np.square(points - points[pick]).sum(1)
        nearest[distance < error] = len(picks)
        error = np.minimum(error, distance)
        picks.append(pick)
    return colours[picks], nearest
