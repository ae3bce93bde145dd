"""Wrap two games, play them, and run one on two worker processes."""

import pettingzoo

import supersuit_ng as ss


def pistonball():
    # In PettingZoo 1.28, pistonball draws its observations only if it has a render mode.
    env = pettingzoo.make(
        "parallel", "butterfly/pistonball-v6", n_pistons=6, max_cycles=30, render_mode="rgb_array"
    )
    return ss.wrap(env, ss.streamline, ss.Grayscale("B"), ss.Resize(84, 84), ss.FrameStack(3))


def play_pistonball():
    env = pistonball()
    print("pistonball, before:", env.unwrapped.observation_space("piston_0"))
    print("pistonball, after: ", env.observation_space("piston_0"))
    env.reset(seed=0)
    steps = 0
    while env.agents:
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
        steps += 1
    print(f"played {steps} steps\n")


def play_connect_four():
    env = ss.streamline(pettingzoo.make("aec", "classic/connect_four-v3"))
    print("connect four, before:", env.observation_space("player_0"))
    env = ss.frame_stack_v1(ss.flatten_v0(env), 2)  # SuperSuit's names work too.
    print("connect four, after: ", env.observation_space("player_0"))
    env.reset(seed=0)
    for agent in env.agent_iter():
        obs, reward, terminated, truncated, _ = env.last()
        if terminated or truncated:
            print(f"{agent} gets {reward}")
            env.step(None)
        else:
            env.step(env.action_space(agent).sample(obs["action_mask"]))


def play_on_workers():
    with ss.vectorize(pistonball, num_envs=4, num_workers=2, groups="type") as venv:
        obs, _ = venv.reset(seed=0)
        print("\n4 envs on 2 workers:", obs["piston"].shape)
        print(ss.rollout(venv, num_episodes=4))


if __name__ == "__main__":
    play_pistonball()
    play_connect_four()
    play_on_workers()
