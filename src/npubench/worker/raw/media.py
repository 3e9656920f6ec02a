"""Decode images and sounds, as a viewer or a player would present them."""

import base64
import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from npubench.models.runtime import Array

_THUMBNAIL = 160, 160


class UnreadableError(Exception):
    """The file is damaged, or in a format that has no decoder."""


def image(file: Path) -> Image.Image:
    """Upright and in RGB, with white behind whatever is transparent."""
    with _decoding(), Image.open(file) as opened:
        picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I"):
            # Pillow would clip 16 bits to 8, and not scale them.
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        return picture.convert("RGB")


def thumbnail(picture: Image.Image) -> str:
    """As a `data:` address."""
    (small := picture.copy()).thumbnail(_THUMBNAIL)
    small.save(data := io.BytesIO(), "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def sound(file: Path, rate: int | None = None) -> tuple[Array, int]:
    """One channel of floats and its sample rate, which by default is the file's own."""
    import scipy.signal
    import soundfile

    with _decoding():
        channels, own = soundfile.read(file, dtype="float32", always_2d=True)
    if not channels.size or not np.isfinite(channels).all():
        raise UnreadableError
    resampled = scipy.signal.resample_poly(channels.mean(axis=1), rate or own, own)
    return resampled.astype(np.float32), rate or own


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    # Each format's decoder has errors of its own.
    except Exception as error:
        raise UnreadableError from error
