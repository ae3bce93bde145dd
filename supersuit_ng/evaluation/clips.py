"""Writing frames of bytes to a GIF or an MP4 file."""

import contextlib
import itertools
import os
import subprocess
import tempfile
import weakref
from pathlib import Path

import numpy as np

from .._util.extras import import_extra

# A GIF counts hundredths of a second, and viewers slow down frames that last fewer than two.
_SHORTEST_FRAME = 2

_encoders: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def _close_inherited() -> None:
    """ffmpeg would wait for ever for a forked worker to close its copy of the input."""
    for encoder in _encoders:
        if encoder.stdin is not None:
            encoder.stdin.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


class GifClip:
    """Holds its frames until `close`."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        self._fps = fps
        self._image = import_extra("PIL.Image", "video", "video=")
        self._count = 0
        self._frames: dict[int, np.ndarray] = {}
        """By the hundredth of a second at which each is shown."""

    def add(self, frame: np.ndarray) -> None:
        """Add an RGB frame, unless it would follow the last too soon."""
        shown_at = self._hundredths(self._count)
        if shown_at - next(reversed(self._frames), -_SHORTEST_FRAME) >= _SHORTEST_FRAME:
            self._frames[shown_at] = frame
        self._count += 1

    def _hundredths(self, frames: int) -> int:
        return round(100 * frames / self._fps)

    def close(self) -> None:
        """Write the file."""
        if self._frames:
            times = [*self._frames, self._hundredths(self._count)]
            durations = [10 * max(b - a, _SHORTEST_FRAME) for a, b in itertools.pairwise(times)]
            first, *rest = map(self._image.fromarray, self._frames.values())
            first.save(self._path, save_all=True, append_images=rest, duration=durations, loop=0)


class Mp4Clip:
    """Hands each frame to ffmpeg."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        self._fps = fps
        self._ffmpeg = import_extra("imageio_ffmpeg", "video", "video=").get_ffmpeg_exe()
        self._resources = contextlib.ExitStack()
        self._encoder: subprocess.Popen[bytes] | None = None

    def _command(self, frame: np.ndarray) -> list[str]:
        height, width, _ = frame.shape
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self._fps} -i -"
        even_sides = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2"
        options = f"-y -v error {source} {even_sides} -vcodec libx264 -pix_fmt yuv420p"
        return [self._ffmpeg, *options.split(), str(self._path.resolve())]

    def add(self, frame: np.ndarray) -> None:
        """Add an RGB frame."""
        if self._encoder is None:
            self._start(frame)
        stream = self._encoder and self._encoder.stdin
        unsent = memoryview(frame.tobytes())
        try:
            while unsent and stream:
                unsent = unsent[stream.write(unsent) :]
        except OSError:
            self.close()
            raise

    def _start(self, frame: np.ndarray) -> None:
        # A trial with one frame: otherwise ffmpeg's refusal might show only at the end.
        trial = subprocess.run(self._command(frame), input=frame.tobytes(), capture_output=True)
        self._check(trial.returncode, trial.stderr)
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._encoder = subprocess.Popen(
            self._command(frame),
            bufsize=0,  # Or a forked worker would write the buffer a second time.
            stdin=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # After a Ctrl-C it is to finish the clip.
        )
        _encoders.add(self._encoder)

    def _check(self, exit_code: int, errors: bytes) -> None:
        if exit_code:
            raise OSError(f"ffmpeg could not write {self._path}: {errors.decode(errors='replace')}")

    def close(self) -> None:
        """Finish the file."""
        encoder = self._encoder
        self._encoder = None
        with self._resources:
            if encoder is not None:
                encoder.communicate()
                self._log.seek(0)
                self._check(encoder.returncode, self._log.read())
