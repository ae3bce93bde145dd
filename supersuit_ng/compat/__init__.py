"""SuperSuit's names, thin, over the rest of the package."""

from .vector_classes import ConcatVecEnv, MakeCPUAsyncConstructor, MarkovVectorEnv

__all__ = ["ConcatVecEnv", "MakeCPUAsyncConstructor", "MarkovVectorEnv"]
