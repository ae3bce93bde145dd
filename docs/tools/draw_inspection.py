"""Draws docs/inspection.png with Chromium: python docs/tools/draw_inspection.py"""

import subprocess
import tempfile
from pathlib import Path

import pettingzoo
from PIL import Image, ImageOps

import supersuit_ng as ss


def make_env():
    env = pettingzoo.make("parallel", "butterfly/pistonball-v6", render_mode="rgb_array")
    steps = ss.Grayscale(), ss.Resize(84, 84), ss.FrameStack(3), ss.TransformReward(round)
    return ss.wrap(env, ss.streamline, ss.ScaleReward(0.01), steps)


if __name__ == "__main__":
    picture = Path(__file__).parents[1] / "inspection.png"
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        page.write_text(ss.inspect_env(make_env, steps=60).to_html(), encoding="utf-8")
        options = [
            "--headless",
            "--no-sandbox",
            "--window-size=1050,1200",
            f"--screenshot={picture}",
        ]
        subprocess.run(["chromium", *options, page.as_uri()], check=True, capture_output=True)
    image = Image.open(picture).convert("RGB")
    image = ImageOps.expand(image.crop(ImageOps.invert(image).getbbox()), 8, "white")
    image.quantize(256).save(picture)
