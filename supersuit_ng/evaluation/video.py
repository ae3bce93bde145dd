"""Recording a rollout."""

from pathlib import Path
from typing import Any

from .._util.extras import import_extra
from ..vector.base import VectorBase


class Video:
    """Writes the frames of the first env's first `episodes` episodes."""

    def __init__(self, venv: VectorBase, path: Path, episodes: int) -> None:
        if path.suffix.lower() not in (".gif", ".mp4"):
            raise ValueError(f"video must end in .gif or .mp4, unlike {path}")
        if venv.render_mode != "rgb_array":
            raise ValueError(f"video needs render_mode='rgb_array', not {venv.render_mode!r}")
        imageio = import_extra("imageio.v2", "video", "video=")
        fps = venv.metadata.get("render_fps") or 10
        settings: dict[str, Any] = {"duration": 1000 / fps, "loop": 0}
        if path.suffix.lower() == ".mp4":
            import_extra("imageio_ffmpeg", "video", "video=")
            settings = {"fps": fps, "macro_block_size": 2, "ffmpeg_log_level": "error"}
        path.parent.mkdir(parents=True, exist_ok=True)
        self._writer = imageio.get_writer(path, mode="I", **settings)
        self._venv, self._episodes_left = venv, episodes

    def capture(self, episode_over: bool) -> None:
        """Add what the first env shows now."""
        if self._episodes_left:
            self._writer.append_data(self._venv.call("render", env_ids=[0])[0])
            self._episodes_left -= episode_over

    def close(self) -> None:
        """Finish the file."""
        self._writer.close()
