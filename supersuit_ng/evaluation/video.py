"""Recording a rollout."""

from pathlib import Path
from typing import Any

import numpy as np

from .._util.arguments import finite_number
from ..spaces.values import as_array
from ..vector.base import VectorBase
from .clips import GifClip, Mp4Clip

_CLIP_BY_SUFFIX: dict[str, type[GifClip | Mp4Clip]] = {".gif": GifClip, ".mp4": Mp4Clip}


class Video:
    """Writes the frames of the first env's first `episodes` episodes."""

    def __init__(self, venv: VectorBase, path: Path, episodes: int) -> None:
        if path.suffix.lower() not in _CLIP_BY_SUFFIX:
            raise ValueError(f"video must end in .gif or .mp4, unlike {path}")
        if venv.render_mode != "rgb_array":
            raise ValueError(f"video needs render_mode='rgb_array', not {venv.render_mode!r}")
        fps = finite_number("the env's render_fps", venv.metadata.get("render_fps") or 10, 0)
        self._clip = _CLIP_BY_SUFFIX[path.suffix.lower()](path, fps)
        self._venv = venv
        self._episodes_left = episodes
        self._size: tuple[int, ...] | None = None
        self._floats_reach_255 = False
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()  # It fails now, and says why, if the file can't be written.

    def capture(self, episode_over: bool) -> None:
        """Add what the first env shows now."""
        if self._episodes_left:
            self._clip.add(self._rgb_bytes(self._venv.render([0])[0]))
            self._episodes_left -= episode_over

    def _rgb_bytes(self, rendered: Any) -> np.ndarray:
        frame = as_array(rendered)
        frame = frame[..., None] if frame.ndim == 2 else frame
        is_image = frame.ndim == 3 and frame.shape[2] in (1, 3, 4) and frame.size
        if not is_image or frame.dtype.kind not in "biuf":
            raise ValueError(
                "video needs render() to give an array of (height, width, 1, 3 or 4 channels), not "
                f"a {type(rendered).__name__} of shape {frame.shape}"
            )
        self._size = self._size or frame.shape[:2]
        if frame.shape[:2] != self._size:
            raise ValueError(f"video got a frame of {frame.shape[:2]} after some of {self._size}")
        frame = frame[..., :3] if frame.shape[2] > 1 else frame.repeat(3, axis=2)
        return frame if frame.dtype == np.uint8 else self._as_bytes(frame)

    def _as_bytes(self, frame: np.ndarray) -> np.ndarray:
        """Floats run from 0 to 1, until one shows that they run to 255."""
        self._floats_reach_255 |= frame.max() > 1.5
        if frame.dtype.kind in "bf" and not self._floats_reach_255:
            frame = frame * 255.0
        elif not (frame.min() > -0.5 and frame.max() < 255.5):
            raise ValueError(
                f"video needs pixels from 0 to 255, not from {frame.min()} to {frame.max()}"
            )
        if np.isnan(frame).any():
            raise ValueError("video got a frame that holds a NaN")
        return np.rint(np.clip(frame, 0.0, 255.0)).astype(np.uint8)

    def close(self) -> None:
        """Finish the file."""
        self._clip.close()
