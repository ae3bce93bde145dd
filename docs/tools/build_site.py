"""Builds the manual and the API reference into site/: python docs/tools/build_site.py

The README, the changelog and the examples lie outside docs/, so all are first copied to one folder.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ROOT / "build" / "manual"

if __name__ == "__main__":
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("tools"))
    shutil.copytree(
        ROOT / "examples", PAGES / "examples", ignore=shutil.ignore_patterns("__*", ".*")
    )
    shutil.copy(ROOT / "README.md", PAGES / "index.md")
    shutil.copy(ROOT / "CHANGELOG.md", PAGES)
    shutil.copy(ROOT / "CONTRIBUTING.md", PAGES)
    for page in PAGES.glob("*.md"):
        # Links are written for the repository, where docs/ is a folder. Here it is the root.
        text = re.sub(r"\]\((docs/|\.\./)", "](", page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.run(command, cwd=ROOT).returncode)
