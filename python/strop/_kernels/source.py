"""A kernel's text and its launch, for each config."""

import dataclasses
import hashlib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import _core
from .._errors import UnsupportedError
from .._search import Config

LANGUAGES = {"cuda": "cuda", "cupy": "cuda", "nvcuda": "cuda", "hip": "hip", "c": "c", "c++": "c++", "cpp": "c++"}
USUAL_BLOCK = {"block_size_x": 256, "block_size_y": 1, "block_size_z": 1}


class Variant(NamedTuple):
    source: str
    options: list[str]
    kernel: str
    grid: list[int]
    block: list[int]
    shared_bytes: int


def evaluated(given: Any, config: Config) -> Any:
    """A script gives a size or a metric as a function, as an expression in Python, or as it is."""
    if callable(given):
        return given(dict(config))
    return eval(given, {"math": math, **config}) if isinstance(given, str) else given


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _has_function(given: Any) -> bool:
    if isinstance(given, (list, tuple, Mapping)):
        return any(map(_has_function, given.values() if isinstance(given, Mapping) else given))
    return callable(given)


def _macro(name: str, value: Any) -> str:
    text = str(int(value) if isinstance(value, bool) else value).replace("\n", "\\\n")
    return f"#define {name} {text}\n"


@dataclasses.dataclass
class Source:
    """`tune_kernel` describes the fields."""

    kernel_name: str
    given: Any
    problem_size: Any
    grid_div: tuple[Any, Any, Any]
    lang: str | None
    smem_args: Mapping[str, Any] | None
    compiler_options: Sequence[str] | Callable[[Config], Sequence[str]] | None
    defines: Mapping[str, Any] | None
    block_size_names: Sequence[str] | None

    def __post_init__(self) -> None:
        self.given, *others = self.given if isinstance(self.given, (list, tuple)) else [self.given]
        self.folders = [f"-I{Path(each).absolute().parent}" for each in others]
        self.path = Path("kernel").absolute()
        if isinstance(self.given, os.PathLike) or (isinstance(self.given, str) and not re.search("[{;\n]", self.given)):
            self.path = Path(self.given).absolute()
            self.given = _core.read_text_file(self.path)
        names = list(self.block_size_names or ())
        self.block_names = names + list(USUAL_BLOCK)[len(names) :]
        if unknown := set(self.smem_args or ()) - {"size"}:
            raise UnsupportedError(f"smem_args has {sorted(unknown)}, but Strop takes only its size")

    def text(self, config: Config) -> str:
        return str(self.given(dict(config)) if callable(self.given) else self.given)

    def language(self, config: Config) -> str:
        """C is compiled as C++, unless its file says otherwise."""
        text = self.text(config)
        name = self.lang or ("CUDA" if "__global__" in text else "OpenCL" if "__kernel" in text else "C")
        if name.lower() not in LANGUAGES:
            raise UnsupportedError(f"lang is {name}, but Strop runs kernels in CUDA, HIP, C and C++")
        return "c++" if name.lower() == "c" and 'extern "C"' in text else LANGUAGES[name.lower()]

    def plain_sizes(self) -> list[int]:
        """The problem's, if they are the same for every config."""
        sizes = _listed(self.problem_size)
        return [] if any(callable(each) or isinstance(each, str) for each in sizes) else [int(each) for each in sizes]

    def plain_options(self) -> list[str]:
        return [*self.folders, *(() if callable(self.compiler_options) else self.compiler_options or ())]

    def block(self, config: Config) -> list[int]:
        return [int(config.get(*pair)) for pair in zip(self.block_names, USUAL_BLOCK.values(), strict=True)]

    def grid(self, config: Config) -> list[int]:
        sizes = _listed(self.problem_size(dict(config)) if callable(self.problem_size) else self.problem_size)
        if not 1 <= len(sizes) <= 3:
            raise ValueError(f"problem_size has {len(sizes)} dimensions, but must have 1 to 3")
        grid = []
        for size, given, name in zip([*sizes, 1, 1], self.grid_div, self.block_names, strict=False):
            divisors = [config.get(name, 1)] if given is None else _listed(given)
            divisor = math.prod(int(evaluated(each, config)) for each in divisors)
            if divisor < 1:
                raise ValueError(f"a grid divisor is {divisor} for {config}, but must be at least 1")
            grid.append(-(-int(evaluated(size, config)) // divisor))
        return grid

    def variant(self, config: Config, on_gpu: bool) -> Variant:
        grid, block, text = self.grid(config), self.block(config), self.text(config)
        if self.defines is None:
            macros = dict(zip(("grid_size_x", "grid_size_y", "grid_size_z"), grid, strict=True))
            macros |= dict(zip(self.block_names, block, strict=True)) | config
        else:
            macros = {name: _defined(value, config) for name, value in self.defines.items()}
        head = ""
        for name, value in macros.items():
            if not name.isidentifier():
                raise ValueError(f"'{name}' is no identifier, so it cannot be a macro")
            if on_gpu and "loop_unroll_factor" in name:  # A pragma expands no macro, and 0 is the compiler's choice.
                head += f"constexpr int {name} = {value};\n"
                text = text if int(value) else re.sub(rf"#pragma[ \t]+unroll[ \t]+{name}\b", "", text)
            else:
                head += _macro(name, value)

        options = [*self.plain_options(), f"-I{self.path.parent}"]
        options += self.compiler_options(dict(config)) if callable(self.compiler_options) else ()
        for name, value in config.items():
            options += str(value).split() if name.startswith("compiler_opt_") else ()
        kernel = _defined(self.kernel_name, config)
        shared = evaluated((self.smem_args or {}).get("size", 0), config)
        return Variant(f"{head}#line 1\n{text}", options, kernel, grid, block, int(shared))

    def stamp(self, configs: Iterable[Config], on_gpu: bool) -> str:
        """Changes with all that a variant depends on but its config. Of a function, only its results can tell."""
        fields = [getattr(self, each.name) for each in dataclasses.fields(self)]
        digest = hashlib.sha256()
        for part in (self.variant(each, on_gpu) for each in configs) if _has_function(fields) else fields:
            digest.update(repr(part).encode())
        return "digest_" + digest.hexdigest()


def _defined(value: Any, config: Config) -> Any:
    """Parameters that a text names become their values."""
    if isinstance(value, str):
        return re.sub(r"\b\w+\b", lambda word: str(config.get(word[0], word[0])), value)
    return evaluated(value, config)
