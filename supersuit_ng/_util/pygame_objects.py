"""How to pickle the pygame objects that PettingZoo's envs hold."""

import contextlib
import importlib
import zlib
from typing import Any


def reduce_pygame_object(value: Any) -> Any:
    """What `__reduce__` would give for a surface, a font or a clock; else `NotImplemented`."""
    kind = type(value)
    if kind.__name__ == "Surface":
        # A screen that nothing has drawn on shrinks to next to nothing.
        pixels = zlib.compress(_whole(value).get_buffer().raw, 1)
        palette = value.get_palette() if value.get_bitsize() == 8 else None
        layout = value.get_size(), value.get_bitsize(), value.get_masks()
        return _surface, (*layout, pixels, palette, value.get_colorkey(), value.get_alpha())
    if kind.__name__ == "Font":
        arguments: tuple[Any, ...] = (None, 24)
        with contextlib.suppress(RuntimeError):  # Closing any env may have invalidated it.
            is_freetype = kind.__module__.endswith("freetype")
            arguments = (value.path, value.size) if is_freetype else (None, value.get_height())
        return _font, (kind.__module__, *arguments)
    if kind.__name__ == "Clock":
        return _clock, ()
    return NotImplemented


def _whole(surface: Any) -> Any:
    return surface if surface.get_parent() is None else surface.copy()


def _surface(
    size: Any, depth: int, masks: Any, pixels: bytes, palette: Any, colorkey: Any, alpha: Any
) -> Any:
    pygame = importlib.import_module("pygame")
    surface = pygame.Surface(size, pygame.SRCALPHA if masks[3] else 0, depth, masks)
    surface.get_buffer().write(zlib.decompress(pixels))
    if palette is not None:
        surface.set_palette(palette)
    if colorkey is not None:
        surface.set_colorkey(colorkey)
    if alpha != surface.get_alpha():
        surface.set_alpha(alpha)
    return surface


def _font(module_name: str, path: str | None, size: float) -> Any:
    module = importlib.import_module(module_name)
    module.init()
    with contextlib.suppress(OSError):  # On another machine, the file may lie elsewhere.
        return module.Font(path, size)
    return module.Font(None, size)


def _clock() -> Any:
    return importlib.import_module("pygame").time.Clock()
