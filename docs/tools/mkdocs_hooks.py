"""Brings the README, the changelog and the examples, which lie outside docs/, into the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]


def on_files(files, config):
    sources = {"index.md": ROOT / "README.md", "CHANGELOG.md": ROOT / "CHANGELOG.md"}
    for pattern in ("examples/**/*.py", "examples/*.ipynb"):
        sources |= {path.relative_to(ROOT).as_posix(): path for path in ROOT.glob(pattern)}
    for name, path in sources.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    """Links are written for the repository, where docs/ is a folder. Here it is the root."""
    is_in_api = page.file.src_uri.startswith("api/")
    return markdown if is_in_api else re.sub(r"\]\((docs/|\.\./)", "](", markdown)
