"""`alias_supersuit`."""

import importlib.machinery
import re
import sys
from types import ModuleType
from typing import Any

from ..vector.backends.host import WORKER_SETUP
from . import aec_vector, vector, vector_classes, wrappers
from .deprecated import DeprecatedWrapper, error_for_missing

_BY_PACKAGE = {
    "vector": "concat_vec_env constructors markov_vector_wrapper multiproc_vec sb3_vector_wrapper "
    "sb_vector_wrapper single_vec_env vector_constructors",
    "aec_vector": "async_vector_env base_aec_vec_env create vector_env",
    "generic_wrappers": "basic_wrappers delay_observations frame_skip frame_stack max_observation "
    "nan_wrappers sticky_actions utils utils.base_modifier utils.shared_wrapper_util",
    "lambda_wrappers": "action_lambda observation_lambda reward_lambda",
    "multiagent_wrappers": "agent_indication black_death padding_wrappers",
    "utils": "accumulator action_transforms agent_indicator base_aec_wrapper basic_transforms "
    "convert_box frame_skip frame_stack make_defaultdict obs_delay wrapper_chooser",
}
_MODULES = {
    "supersuit",
    *(f"supersuit.{package}" for package in _BY_PACKAGE),
    *(f"supersuit.{p}.{name}" for p, names in _BY_PACKAGE.items() for name in names.split()),
}
_REPLACEMENTS = {
    "Modifier, which works on every API": "BaseModifier BaseWrapper",
    "wrap": "shared_wrapper shared_wrapper_aec shared_wrapper_parr shared_wrapper_gym "
    "WrapperChooser",
    "FrameStack": "stack_obs stack_init stack_obs_space get_tile_shape",
    "FrameSkip": "frame_skip_aec frame_skip_par frame_skip_gym check_transform_frameskip",
    "MaxObservation": "Accumulator",
    "DelayObservation": "Delayer",
    "BlackDeath": "black_death_par",
    "AgentIndicator": "change_obs_space change_observation get_indicator_map",
    "PadObservations and PadActions": "homogenize_ops homogenize_spaces check_homogenize_spaces",
    "TransformObservation": "convert_box aec_observation_lambda gym_observation_lambda",
    "TransformAction": "aec_action_lambda gym_action_lambda",
    "TransformReward": "aec_reward_lambda gym_reward_lambda",
    "vectorize_aec_env_v0": "SyncAECVectorEnv AsyncAECVectorEnv VectorAECEnv",
    "to_sb3": "SBVecEnvWrapper",
}


_REPLACED_MODULES = {
    "color_reduction": "Grayscale",
    "dtype": "Cast",
    "flatten": "Flatten",
    "normalize_obs": "RescaleObservation",
    "reshape": "Reshape",
    "resize": "Resize",
    "homogenize_ops": "PadObservations and PadActions",
    **dict.fromkeys(("utils", "shared_array", "space_wrapper"), "vectorize, with shared memory"),
}


def _our_names() -> dict[str, Any]:
    found = {**vars(wrappers), **vars(vector), **vars(aec_vector)}
    names = {name: value for name, value in found.items() if re.search(r"_v\d$", name)}
    classes = "ConcatVecEnv MakeCPUAsyncConstructor MarkovVectorEnv ProcConcatVec SingleVecEnv"
    classes += " vec_env_args"
    names |= {name: getattr(vector_classes, name) for name in classes.split()}
    return names | {"DeprecatedWrapper": DeprecatedWrapper}


class _Alias(ModuleType):
    """Each of SuperSuit's modules has all its public names, which is simpler than knowing where."""

    def __getattr__(self, name: str) -> Any:
        if f"{self.__name__}.{name}" in _MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        if name == "SB3VecEnvWrapper":
            return vector.sb3_wrapper_class()
        for ours, theirs in _REPLACEMENTS.items():
            if name in theirs.split():
                raise ImportError(
                    f"{name} is an internal of SuperSuit's. In its place, supersuit_ng has {ours}"
                )
        raise error_for_missing(name, _our_names())


class _Finder:
    """Both the finder and the loader of the aliases."""

    @classmethod
    def find_spec(cls, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name in _MODULES:
            loader: Any = cls
            return importlib.machinery.ModuleSpec(name, loader, is_package=True)
        if name.startswith("supersuit."):
            ours = _REPLACED_MODULES.get(name.rpartition(".")[2], "all public names in supersuit")
            raise ModuleNotFoundError(
                f"{name} is no public module of SuperSuit's. In its place, supersuit_ng has {ours}",
                name=name,
            )
        return None

    @staticmethod
    def create_module(spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        names = _our_names()
        vars(module).update(names, __all__=list(names), __version__="3.11.0")


def alias_supersuit() -> None:
    """Make `import supersuit`, and its submodules, give our code, here and in our workers.

    Call it before anything imports SuperSuit, which need not be installed. Importing one of its
    internals that we lack, a name such as `BaseModifier` or a module, is an `ImportError` that
    names what replaces it.

    >>> import subprocess, sys
    >>> code = "import supersuit_ng as ss; ss.compat.alias_supersuit(); import supersuit; "
    >>> code += "print(supersuit.flatten_v0 is ss.flatten_v0)"
    >>> subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    'True'
    """
    if "supersuit" in sys.modules and not isinstance(sys.modules["supersuit"], _Alias):
        raise RuntimeError(
            "SuperSuit has been imported already; call alias_supersuit() before that"
        )
    if alias_supersuit not in WORKER_SETUP:
        sys.meta_path.insert(0, _Finder)
        WORKER_SETUP.append(alias_supersuit)
