"""Recording a rollout."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from .._util.extras import import_extra
from ..vector.base import VectorBase

# A GIF counts hundredths of a second, and viewers slow down frames that last fewer than two.
_SHORTEST_FRAME = 2


class Video:
    """Writes the frames of the first env's first `episodes` episodes."""

    def __init__(self, venv: VectorBase, path: Path, episodes: int) -> None:
        if path.suffix.lower() not in (".gif", ".mp4"):
            raise ValueError(f"video must end in .gif or .mp4, unlike {path}")
        if venv.render_mode != "rgb_array":
            raise ValueError(f"video needs render_mode='rgb_array', not {venv.render_mode!r}")
        self._fps = venv.metadata.get("render_fps") or 10
        self._path, self._venv, self._episodes_left = path, venv, episodes
        self._is_gif = path.suffix.lower() == ".gif"
        self._imageio = import_extra("imageio.v2", "video", "video=")
        if not self._is_gif:
            import_extra("imageio_ffmpeg", "video", "video=")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("ab").close()  # It fails now, and says why, if the file can't be written.
        self._writer: Any = None
        self._count = 0
        self._gif_frames: dict[int, np.ndarray] = {}
        """By the hundredth of a second at which each is shown."""

    def capture(self, episode_over: bool) -> None:
        """Add what the first env shows now."""
        if not self._episodes_left:
            return
        frame = self._venv.call("render", env_ids=[0])[0]
        if self._is_gif:
            shown_at = self._hundredths(self._count)
            if shown_at - next(reversed(self._gif_frames), -_SHORTEST_FRAME) >= _SHORTEST_FRAME:
                self._gif_frames[shown_at] = frame
        else:
            self._writer = self._writer or self._imageio.get_writer(
                self._path, mode="I", fps=self._fps, macro_block_size=2, ffmpeg_log_level="error"
            )
            self._writer.append_data(frame)
        self._count += 1
        self._episodes_left -= episode_over

    def _hundredths(self, frames: int) -> int:
        return round(100 * frames / self._fps)

    def close(self) -> None:
        """Finish the file."""
        if self._gif_frames:
            times = [*self._gif_frames, self._hundredths(self._count)]
            durations = [10 * max(b - a, _SHORTEST_FRAME) for a, b in itertools.pairwise(times)]
            image = import_extra("PIL.Image", "video", "video=")
            first, *rest = map(image.fromarray, self._gif_frames.values())
            first.save(self._path, save_all=True, append_images=rest, duration=durations, loop=0)
        elif self._writer is not None:
            self._writer.close()
            if b"moov" not in self._path.read_bytes():  # The index, which ffmpeg writes last.
                raise OSError(f"ffmpeg could not write {self._path}")
