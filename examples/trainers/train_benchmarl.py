"""MAPPO in BenchMARL, through `ss.to_torchrl`. Needs `pip install ".[torchrl]" benchmarl`."""

import tempfile

from benchmarl.algorithms import MappoConfig
from benchmarl.environments import PettingZooClass
from benchmarl.experiment import Callback, Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from copy_game import make_env
from torchrl.data import Composite

import supersuit_ng as ss


class WrappedTask(PettingZooClass):
    """A BenchMARL task. Change `make_env`, `max_steps` and the kinds of action for your env."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        def make_torchrl_env():
            env = ss.to_torchrl(ss.vectorize(make_env, num_envs, state="observations"), device)
            env.set_seed(seed)
            return env

        return make_torchrl_env

    def supports_discrete_actions(self):
        return True

    def supports_continuous_actions(self):
        return False

    def has_render(self, env):
        return False

    def max_steps(self, env):
        return 10

    # BenchMARL wants the specs of one env, and ours have a leading axis of envs.

    def observation_spec(self, env):
        return super().observation_spec(env)[0]

    def state_spec(self, env):
        return Composite(state=env.observation_spec["state"][0])

    def action_spec(self, env):
        return super().action_spec(env)[0]

    def action_mask_spec(self, env):
        spec = super().action_mask_spec(env)
        return None if spec is None else spec[0]

    def info_spec(self, env):
        return None


class FollowStatistics(Callback):
    """Has evaluations use what any normalisers have learned in training."""

    def on_setup(self):
        ss.follow_statistics(self.experiment.test_env, self.experiment.collector.env)


class RecordReturns(Callback):
    def __init__(self):
        super().__init__()
        self.returns = []

    def on_batch_collected(self, batch):
        episodes = batch["next", "done"].sum()
        self.returns.append((batch["next", "player", "reward"].sum() / episodes).item())


def main():
    config = ExperimentConfig.get_from_yaml()
    config.lr = 0.003
    config.gamma = 0.5
    config.max_n_frames = 320 * 15
    config.on_policy_collected_frames_per_batch = 320
    config.on_policy_n_envs_per_worker = 16
    config.on_policy_minibatch_size = 160
    config.on_policy_n_minibatch_iters = 4
    config.evaluation_interval = 320 * 5
    config.loggers = []

    recorder = RecordReturns()
    with tempfile.TemporaryDirectory() as folder:
        config.save_folder = folder
        experiment = Experiment(
            task=WrappedTask("copy_game", {}),
            algorithm_config=MappoConfig.get_from_yaml(),
            model_config=MlpConfig.get_from_yaml(),
            seed=0,
            config=config,
            callbacks=[FollowStatistics(), recorder],
        )
        experiment.run()
    return recorder.returns[0], recorder.returns[-1]


if __name__ == "__main__":
    before, after = main()
    print(f"The return went from {before:.1f} to {after:.1f}.")
