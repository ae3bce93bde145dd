"""How to copy and pickle the pygame objects that PettingZoo's envs hold."""

import contextlib
import importlib
import string
import sys
import zlib
from collections.abc import Callable
from typing import Any


def pygame_reducers() -> dict[type, Callable[[Any], Any]]:
    """What `__reduce__` would be, for each of pygame's classes that is in use and has none."""
    reducers = {
        ("pygame", "Surface"): _reduce_surface,
        ("pygame.font", "Font"): _reduce_font,
        ("pygame.freetype", "Font"): _reduce_freetype_font,
        ("pygame.time", "Clock"): lambda clock: (_clock, ()),
    }
    return {
        getattr(sys.modules[module], name): reducer
        for (module, name), reducer in reducers.items()
        if module in sys.modules
    }


def copied_pygame_object(value: Any) -> Any:
    """A new surface. A font or a clock holds nothing of the game, and is shared."""
    return value.copy() if isinstance(value, sys.modules["pygame"].Surface) else value


def _reduce_surface(surface: Any) -> Any:
    # A screen that nothing has drawn on shrinks to next to nothing.
    pixels = zlib.compress(_whole(surface).get_buffer().raw, 1)
    palette = surface.get_palette() if surface.get_bitsize() == 8 else None
    layout = surface.get_size(), surface.get_bitsize(), surface.get_masks()
    return _surface, (*layout, pixels, palette, surface.get_colorkey(), surface.get_alpha())


def _reduce_font(font: Any) -> Any:
    """It does not tell its file. The copy is pygame's own font, in the nearest size."""
    with contextlib.suppress(RuntimeError):  # Closing any env may have invalidated it.
        width, height = font.size(string.ascii_letters)
        sizes = range(2, 2 * height + 2)
        widths = [type(font)(None, size).size(string.ascii_letters)[0] for size in sizes]
        return _font, (
            "pygame.font",
            None,
            min(sizes, key=lambda own: abs(widths[own - 2] - width)),
        )
    return _font, ("pygame.font", None, 24)


def _reduce_freetype_font(font: Any) -> Any:
    with contextlib.suppress(RuntimeError):
        return _font, ("pygame.freetype", font.path, font.size)
    return _font, ("pygame.freetype", None, 24)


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
