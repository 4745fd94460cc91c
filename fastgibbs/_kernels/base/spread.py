"""The one `prange` loop, and the prologue by which any kernel hands itself over to it.

A loop compiled for each kernel would take a second each time, mostly to unpack the arguments from
Python once more. So the kernel's own entry does that. `SpreadCompiler` puts this before its body:

    def kernel(*args, start, stop):
        if start < 0:
            loop, start, stop, n_parts = the `Launch` at address -start
            return loop(lambda a, b: kernel(*args, a, b), start, stop, n_parts)
"""

import ctypes
import functools
from typing import Any

from llvmlite import ir
from numba import int64, prange, types
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from fastgibbs._kernels.base.jit import kernel
from fastgibbs._kernels.base.vectors import call_at

_WORD, _STATUS = ir.IntType(64), ir.IntType(32)
_LOOP_TYPES = (int64,) * 5


@functools.partial(kernel, parallel=True)
def _loop(run_part: int, frame: int, start: int, stop: int, n_parts: int) -> None:
    n = stop - start
    for part in prange(n_parts):
        k = int64(part)
        call_at(run_part, (frame, start + n * k // n_parts, start + n * (k + 1) // n_parts))


class Launch:
    """Runs kernels on Numba's pool, one at a time. Making it compiles the loop."""

    def __init__(self) -> None:
        _loop.compile(_LOOP_TYPES)
        code = _loop.overloads[_LOOP_TYPES]
        address = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        self._words = (ctypes.c_int64 * 4)(address)
        self._request = -ctypes.addressof(self._words)

    def __call__(
        self, code: Any, args: tuple[Any, ...], start: int, stop: int, n_parts: int
    ) -> None:
        """Run `code(*args, start, stop)` in parts."""
        words = self._words
        words[1], words[2], words[3] = start, stop, n_parts
        code(*args, self._request, 0)


class _Lower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        if self.fndesc.argtypes[-2:] != (int64, int64):  # only another kernel calls this version
            return
        builder, (*args, start, _) = self.builder, self.function.args
        with cgutils.if_unlikely(builder, builder.icmp_signed("<", start, _WORD(0))):
            # The frame holds the status of a part that failed, and the machine's arguments. Those
            # include the place for an exception, which so reaches the caller from any thread.
            layout = ir.LiteralStructType([_STATUS, *(arg.type for arg in args)])
            frame = cgutils.alloca_once(builder, layout)
            for index, value in enumerate([_STATUS(0), *args]):
                builder.store(value, cgutils.gep_inbounds(builder, frame, 0, index))
            launch = builder.inttoptr(builder.neg(start), _WORD.as_pointer())
            loop, *cut = (builder.load(cgutils.gep(builder, launch, k)) for k in range(4))
            loop_type = self.call_conv.get_function_type(types.none, _LOOP_TYPES)
            closure = [builder.ptrtoint(p, _WORD) for p in (self._define_run_part(layout), frame)]
            self.call_conv.call_function(
                builder, builder.inttoptr(loop, loop_type.as_pointer()), types.none, _LOOP_TYPES,
                closure + cut,
            )  # fmt: skip
            builder.ret(builder.load(cgutils.gep_inbounds(builder, frame, 0, 0)))

    def _define_run_part(self, layout: Any) -> Any:
        """Return `run_part(frame, start, stop)`, which calls the kernel."""
        signature = self.call_conv.get_function_type(types.none, (int64,) * 3)
        function = ir.Function(self.module, signature, f"{self.function.name}.part")
        function.linkage = "internal"
        builder = ir.IRBuilder(function.append_basic_block())
        address, start, stop = self.call_conv.get_arguments(function)
        frame = builder.inttoptr(address, layout.as_pointer())
        failure, *slots = (cgutils.gep_inbounds(builder, frame, 0, k) for k in range(len(layout)))
        args = [*map(builder.load, slots), start, stop]
        status = builder.call(self.function, args, attrs=("noinline",))
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", status, _STATUS(0))):
            builder.store(status, failure)
        builder.ret(_STATUS(0))
        return function


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = "fastgibbs_lowering"
    lowering_class = _Lower


class SpreadCompiler(Compiler):
    """Numba's compiler, with the prologue."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        steps = [step for step, _ in pipeline.passes]
        pipeline.passes[steps.index(NativeLowering)] = _Lowering, "lowering with a prologue"
        pipeline.finalize()
        return [pipeline]
