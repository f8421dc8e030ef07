"""Compiling quickly, and only once: on a CPU, programs are kept in the cache folder for later processes.

JAX's own cache needs a global setting, and finds a program only by tracing it again, which takes seconds.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import platform
import threading
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
import optax
from jax.experimental import serialize_executable

from jaxau import cache_folder
from jaxau.core.arrays import on_accelerator, precise, traced

__all__ = ["compiled"]

_SMALL, _LARGE = 200_000, 10_000_000  # values in the largest argument
_KNOWN = {"jaxau", "builtins", "jax", "jaxlib", "numpy"}  # code from anywhere else could change unnoticed
_SOURCES = sorted((str(f), f.stat().st_mtime_ns, f.stat().st_size) for f in Path(__file__).parents[1].rglob("*.py"))


@functools.cache
def _quick_options(level: int | None, loops: bool) -> dict[str, Any]:
    """XLA settings that shorten compilation. They are not a stable API, so each is tried first."""
    options: dict[str, Any] = {}
    if jax.default_backend() == "gpu":  # Triton's products take long to build, but a long loop repays them
        options = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": loops}
    elif level is not None and not on_accelerator():
        options = {"xla_backend_optimization_level": level, "xla_cpu_use_fusion_emitters": False}
    accepted = {}
    for name, value in options.items():
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(lambda: None).lower().compile({name: value})
            accepted[name] = value
    return accepted


@functools.cache
def _installation() -> str:
    """All that a program depends on, other than its arguments and JAX's settings."""
    processor = platform.node(), platform.machine(), np.show_config("dicts")["SIMD Extensions"]
    versions = [package.__version__ for package in (jax, jaxlib, optax)]
    return repr((_SOURCES, versions, processor, os.environ.get("XLA_FLAGS")))


def _keeping() -> bool:
    """A kept program is tied to its one device. And one that came from JAX's own cache cannot be stored again."""
    otherwise = any(jax.config.values[name] for name in ("jax_compilation_cache_dir", "jax_disable_jit"))
    return not (otherwise or on_accelerator()) and jax.device_count() == 1 and cache_folder.limit() > 0


def _name(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__}" if inspect.isfunction(value) else repr(value)


def _is_own(*trees: Any) -> bool:
    """Whether no type or function in the pytrees is the user's."""
    nodes: list[Any] = []
    jax.tree.leaves(trees, is_leaf=nodes.append)  # type: ignore[arg-type]
    return all((node if inspect.isfunction(node) else type(node)).__module__.split(".")[0] in _KNOWN for node in nodes)


@functools.cache
def _load_lapack() -> None:
    """JAX finds LAPACK's routines when it lowers a decomposition, which a kept program skips."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.ones((1, 1), np.float32))


def _kept(path: Path, build: Callable[[], jax.stages.Compiled]) -> jax.stages.Compiled:
    """The program in a file; or if that is absent or damaged, the one that `build` gives, which is put there."""
    with contextlib.suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):
        content = zlib.decompress(path.read_bytes())  # its checksum shows damage, and a write that was cut short
        path.touch()
        if b"lapack_" in content:
            _load_lapack()
        return serialize_executable.deserialize_and_load(*pickle.loads(content))
    program = build()
    with contextlib.suppress(OSError):
        path.write_bytes(zlib.compress(pickle.dumps(serialize_executable.serialize(program)), 1))
    return program


def compiled(function: Any, *, once: bool = False, hot: bool = False, static_argnums: int | Sequence[int] = ()) -> Any:
    """`jax.jit` in full precision, set to compile quickly. Its `program(*args)` compiles without running.

    `once` marks work with no long loop. On small arrays it runs unoptimised, since compiling would take longer.
    `hot` marks work that runs for every frame of a video, which a CPU optimises in full, as it does large work.
    """
    signature, statics, exact = inspect.signature(function), np.ravel(static_argnums).tolist(), precise(function)
    inner = jax.jit(exact, static_argnums=statics)

    @functools.cache
    def outer(level: int | None) -> Any:
        return jax.jit(exact, static_argnums=statics, compiler_options=_quick_options(level, not (once or hot)))

    def suiting(args: tuple) -> Any:
        size = _LARGE if hot else max(map(np.size, jax.tree.leaves(args)), default=0)
        return outer(None if size >= _LARGE else 0 if once and size < _SMALL else 1)

    def split(args: tuple) -> tuple[list, tuple]:
        return [arg for i, arg in enumerate(args) if i not in statics], tuple(args[i] for i in statics)

    @functools.lru_cache(256)
    def slot(*key: Any) -> tuple[threading.Lock, list]:
        return threading.Lock(), []

    def program(*args: Any, meanwhile: Callable[[Any], Any] = lambda _: None) -> jax.stages.Compiled:
        """If it must be compiled, `meanwhile` is called with the shapes of its results while that goes on."""

        def build() -> jax.stages.Compiled:
            staged = suiting(args).trace(*args)
            with ThreadPoolExecutor(1) as pool:  # only this thread has the caller's settings, which tracing needs
                built = pool.submit(staged.lower().compile)
                meanwhile(staged.out_info)
            return built.result()

        arrays, fixed = split(args)
        leaves, tree = jax.tree.flatten(arrays)
        key = tree, tuple(map(jax.typeof, leaves)), repr(jax.config.values)
        lock, found = slot(fixed, key)
        with lock:  # another thread may be compiling it
            if not found and _keeping() and _is_own(function, args) and (folder := cache_folder.compiled_programs()):
                digest = hashlib.sha256(repr((_installation(), *map(_name, (function, *fixed)), key)).encode())
                found.append(_kept(folder / f"{function.__name__}-{digest.hexdigest()}-cache", build))
            elif not found:
                found.append(build())
        return found[0]

    @functools.wraps(function)
    def wrapped(*given: Any, **named: Any) -> Any:
        bound = signature.bind(*given, **named)
        bound.apply_defaults()
        if traced(args := bound.args):
            return inner(*args)  # only the outermost program takes options
        return program(*args)(*split(args)[0]) if _keeping() else suiting(args)(*args)

    wrapped.program = program  # type: ignore[attr-defined]
    return wrapped
