"""The checkpoint file: an .npz with a JSON manifest and arrays. See docs/api/training.md."""

import io
import json
import os
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

FORMAT = "supersuit_ng state"
VERSION = 3
MAX_BYTES = 2**30
MAX_DEPTH = 32


def _encode(value: object, arrays: dict[str, Any], depth: int = 0) -> Any:
    """JSON's own scalars stay; all else becomes `{kind: contents}`."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a state may be nested at most {MAX_DEPTH} levels deep")
    if isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject:
        name = f"array_{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return {"tensor": _encode(value.numpy(force=True), arrays)["array"]}
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, dict):
        return {"dict": [[_encode(x, arrays, depth + 1) for x in item] for item in value.items()]}
    if isinstance(value, (list, tuple)):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encode(part, arrays, depth + 1) for part in value]}
    raise TypeError(
        f"a state_dict holds {value!r}, which can't be saved without pickle. Use arrays, numbers, "
        "text, lists and dicts"
    )


def _decode(node: Any, arrays: Any) -> Any:
    if not isinstance(node, dict):
        return node
    ((kind, contents),) = node.items()
    if kind in ("array", "scalar"):
        return arrays[contents] if kind == "array" else arrays[contents][()]
    if kind == "tensor":  # Whatever wants tensors has imported torch; loading imports nothing.
        torch = sys.modules.get("torch")
        return arrays[contents] if torch is None else torch.from_numpy(arrays[contents])
    if kind == "dict":
        return {_decode(key, arrays): _decode(value, arrays) for key, value in contents}
    return {"list": list, "tuple": tuple}[kind](_decode(part, arrays) for part in contents)


def as_bytes(state: Any) -> bytes:
    """The contents of a file for this state."""
    arrays: dict[str, Any] = {}
    manifest = {"format": FORMAT, "version": VERSION, "state": _encode(state, arrays)}
    arrays["manifest"] = np.array(json.dumps(manifest).encode())
    contents = io.BytesIO()
    np.savez(contents, **arrays)
    if contents.tell() > MAX_BYTES:
        raise ValueError(f"the state is too large to save: the limit is {MAX_BYTES:,} bytes")
    return contents.getvalue()


def write(path: Path, state: Any) -> None:
    """Replace the file in one step, so that a kill or a full disk leaves the old one whole."""
    contents = as_bytes(state)
    path = path.expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path) -> Any:
    """The state in a file; a `ValueError` names what is wrong with any other."""
    with path.expanduser().open("rb") as file:
        return _read_file(file, str(path))


def from_bytes(contents: bytes) -> Any:
    """Undo `as_bytes`."""
    return _read_file(io.BytesIO(contents), "the checkpoint")


def _read_file(file: BinaryIO, name: str) -> Any:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return _read_archive(archive)
    except _Refusal as refusal:
        raise ValueError(f"{name} {refusal}") from None
    except Exception as error:  # Damage can show as almost any error of zipfile's or NumPy's.
        raise ValueError(
            f"{name} is truncated, damaged or not a supersuit_ng state file: {error}"
        ) from error


class _Refusal(Exception):
    """The file is readable, but not for us."""


def _read_archive(archive: Any) -> Any:
    size = sum(member.file_size for member in archive.zip.infolist())
    if size > MAX_BYTES:
        raise _Refusal(
            f"is too large: it unpacks to {size:,} bytes, and the limit is {MAX_BYTES:,}"
        )
    # NumPy may stop reading a member before its end, where its checksum is compared.
    if (member := archive.zip.testzip()) is not None:
        raise ValueError(f"{member} fails its checksum")
    manifest = json.loads(np.asarray(archive["manifest"]).item()) if "manifest" in archive else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _Refusal("is not a supersuit_ng state file: it has no manifest of ours")
    if manifest["version"] > VERSION:
        raise _Refusal(
            f"has format version {manifest['version']}, newer than the {VERSION} that this "
            "release reads. Upgrade supersuit_ng"
        )
    return _decode(manifest["state"], {name: archive[name] for name in archive})
