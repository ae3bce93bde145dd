"""Train PPO so that the job can be stopped at any time. Needs the extras examples and sb3.

On SIGTERM, as a cluster sends it before it takes a job off, this saves the run and exits. Start it
again, and it ends with the very weights that an uninterrupted run gives.
"""

import argparse
import io
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import torch
from mpe2 import simple_spread_v4
from stable_baselines3 import PPO

import supersuit_ng as ss

STEPS_PER_UPDATE = 64


def make_env():
    return ss.streamline(simple_spread_v4.parallel_env())


def start():
    venv = ss.vectorize(make_env, num_envs=8, num_workers=2)
    venv = ss.wrap(venv, ss.NormalizeObservation(), ss.FrameStack(2), ss.NormalizeReward(0.9))
    envs = ss.to_sb3(venv)
    return PPO("MlpPolicy", envs, gamma=0.9, n_steps=STEPS_PER_UPDATE, batch_size=384, seed=0)


def save(model, path):
    model_file = io.BytesIO()
    model.save(model_file)
    run = {
        "model": model_file.getvalue(),
        "envs": model.get_env(),  # In mid-episode, with all that their workers hold.
        "numpy_rng": np.random.get_state(),
        "torch_rng": torch.get_rng_state(),
    }
    draft = path.with_suffix(".partial")
    draft.write_bytes(pickle.dumps(run))
    draft.replace(path)  # A kill while writing leaves the previous save whole.


def resume(path):
    run = pickle.loads(path.read_bytes())  # Load only pickles from a source that you trust.
    model = PPO.load(io.BytesIO(run["model"]), env=run["envs"], force_reset=False)
    np.random.set_state(run["numpy_rng"])
    torch.set_rng_state(run["torch_rng"])
    return model


def main(folder, updates):
    asked_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: asked_to_stop.set())
    torch.set_num_threads(1)  # More only slow so small a network down.

    folder.mkdir(parents=True, exist_ok=True)
    run_path = folder / "run.pickle"
    model = resume(run_path) if run_path.exists() else start()
    samples_per_update = STEPS_PER_UPDATE * model.n_envs

    for update in range(model.num_timesteps // samples_per_update, updates):
        if asked_to_stop.is_set():
            save(model, run_path)
            print(f"saved after update {update}")
            break
        model.learn(samples_per_update, reset_num_timesteps=False)
        print(f"update {update + 1} of {updates}", flush=True)
    else:
        model.save(folder / "model.zip")
        ss.save_state(model.get_env(), folder / "wrappers.npz")
    model.get_env().close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the run is saved")
    parser.add_argument("--updates", type=int, default=80)
    arguments = parser.parse_args()
    main(arguments.folder.expanduser(), arguments.updates)
