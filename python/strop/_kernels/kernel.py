"""A user's kernel on its device: the search, and the launch of one config."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core
from .._frameworks import framework_of
from .._scope import current
from .._search import Config
from .._settings import Array
from .arguments import Argument, arguments_of, is_cupy
from .source import Source
from .space import Space


def _scalars(arguments: Sequence[Argument]) -> dict[str, float]:
    return {each.name: float(each.given) for each in arguments if each.is_scalar}


class Kernel:
    def __init__(self, source: Source, config: Config, device: int, symbols: Mapping[str, Array] | None) -> None:
        self.source, self.symbols = source, symbols
        self.language = source.language(config)
        self.on_gpu = self.language in ("cuda", "hip")
        self.device = current.get().options.context.device(f"{self.language}:{device}" if self.on_gpu else "cpu")
        self._plans: dict[str, _core.Plan] = {}

    def scripted(self, space: Space, arguments: Sequence[Argument]) -> _core.ScriptedKernel:
        source, on_gpu = self.source, self.on_gpu
        script = _core.ScriptedKernel(
            re.findall(r"\w+", source.kernel_name.partition("<")[0] or "kernel")[-1],
            source.path,
            self.language,
            source.plain_options(),
            [str(each) for each in source.plain_sizes()],
            source.stamp(map(space.__getitem__, range(len(space))), on_gpu),
            space.core,
            lambda point: source.variant(space[point], on_gpu),
        )
        for each in arguments:
            if each.is_scalar:
                script.add_scalar(each.name, each.type, repr(each.given.item() + 0))
            else:
                script.add_array(each.name, each.type, each.count, each.is_symbol)
        return script

    def _plan(self, config: Config, arguments: Sequence[Argument]) -> _core.Plan:
        """Only the latest is kept. Scalars are given at each run, but for integers that a double would round."""
        wide = [each.given for each in arguments if each.is_scalar and abs(each.given.item()) > 2**53]
        key = repr((config, [(each.type, each.count, each.is_scalar) for each in arguments], wide))
        if (plan := self._plans.get(key)) is None:
            space = Space({name: [value] for name, value in config.items()})
            plan = self.scripted(space, arguments).plan(self.device)
            self._plans = {key: plan}
        return plan

    def run_on_copies(self, config: Config, given: Sequence[Any]) -> list[Any]:
        """Gives each argument as the kernel has left it, on the host."""
        arguments = arguments_of(given, self.symbols)
        copies = {each.name: each.bytes_of(each.given).copy() for each in arguments if not each.is_scalar}
        _core.run_script_from_host(self.device, self._plan(config, arguments), copies, _scalars(arguments))
        return [each.given if each.is_scalar else each.array_of(copies[each.name]) for each in arguments[: len(given)]]

    def launch(self, config: Config, given: Sequence[Any]) -> None:
        arguments = arguments_of(given, self.symbols)
        arrays = [each for each in arguments if not each.is_scalar]
        plain = all(each.is_packed and not each.is_symbol and each.is_plain for each in arrays)
        views = {each.name: _core.ArrayView(each.given) for each in arrays} if plain else {}
        if views and all(view.device == self.device.id and view.address % 16 == 0 for view in views.values()):
            stream = framework_of(arrays[0].given.__class__).stream(arrays[0].given)
            addresses = {name: view.address for name, view in views.items()}
            _core.run_script(self._plan(config, arguments), addresses, _scalars(arguments), stream() if stream else 0)
            return
        for each, result in zip(arguments, self.run_on_copies(config, given), strict=False):
            if hasattr(each.given, "detach"):
                each.given.detach().copy_(result)
            elif is_cupy(each.given):
                each.given.set(result)
            elif not each.is_scalar and each.given.flags.writeable:
                each.given[...] = result
