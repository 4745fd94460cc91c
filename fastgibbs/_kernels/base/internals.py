"""All that we use of Numba beyond its public interface, which any release of it may change.

The other modules keep to `numba` itself, `numba.types` and `numba.extending`. Before the bound on
Numba's version is raised, check this file against the new release with `.ci/numba`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import config, int64, types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils, event
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import AbstractTemplate, infer_global

_WORD, _STATUS = ir.IntType(64), ir.IntType(32)

# The extensions that code is compiled for, as in "+avx2".
CPU_FEATURES = (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
).split(",")

# Options of `njit`
NO_C_ENTRY = {"no_cfunc_wrapper": True}
NO_PYTHON_ENTRY = {"no_cpython_wrapper": True, "_nrt": False}  # and no counting of references

# Dispatchers

fingerprint = compute_fingerprint  # the key of Numba's own calls; `typeof` is far slower
CompileListener = event.Listener


@contextmanager
def listening(listener: Any) -> Iterator[None]:
    """Have a `CompileListener` hear what this thread compiles. Other threads wait to compile."""
    with global_compiler_lock, event.install_listener("numba:compile", listener):
        yield


def cache_on_disk(dispatcher: Any) -> bool:
    """Switch a function's disk cache on, and tell whether there is a writable folder for it."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        return False
    return True


def compile_for(dispatcher: Any, kinds: tuple[Any, ...]) -> Callable[..., Any]:
    """Return a function compiled for some types. It does not check the types of its arguments."""
    return dispatcher.compile(kinds)


def code_address(dispatcher: Any, kinds: tuple[Any, ...]) -> int:
    """Return the address of a function's machine code for some types, for `call_code`."""
    compile_for(dispatcher, kinds)
    code = dispatcher.overloads[kinds]
    return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


# Generating code

declare_function = cgutils.get_or_insert_function
copy_memory = cgutils.raw_memcpy
unpack_tuple = cgutils.unpack_tuple


def type_operator(function: Callable[..., Any], rule: Callable[..., Any]) -> None:
    """Have `rule(*types)` give an operator's signature, or None if the types are not its own."""
    generic = {"generic": lambda self, args, kws: rule(*args)}
    infer_global(function)(type(function.__name__, (AbstractTemplate,), generic))


def element_address(context: Any, builder: Any, kind: Any, array: Any, indices: Any) -> Any:
    """Return the address of `array[indices]`."""
    fields = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, fields, indices)


def frame_memory(context: Any, builder: Any, dtype: Any, size: int) -> Any:
    """Return the address of `size` elements in the frame of the function that is being built."""
    return cgutils.alloca_once(builder, context.get_data_type(dtype), size=size)


def call_code(context: Any, builder: Any, address: Any, kinds: Sequence[Any], values: Any) -> None:
    """Call compiled code that has no result, and pass its exception on."""
    convention = context.call_conv
    code = builder.inttoptr(address, convention.get_function_type(types.none, kinds).as_pointer())
    status, _ = convention.call_function(builder, code, types.none, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


# The prologue that `spread` describes

LOOP_TYPES = (int64,) * 5


class _Lower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        if self.fndesc.argtypes[-2:] != (int64, int64):  # only another kernel calls this version
            return
        builder = self.builder
        (*args, start, _) = self.function.args
        with cgutils.if_unlikely(builder, builder.icmp_signed("<", start, _WORD(0))):
            # The frame holds the status of a part that failed, and the machine's arguments. Those
            # include the place for an exception, which so reaches the caller from any thread.
            layout = ir.LiteralStructType([_STATUS, *(arg.type for arg in args)])
            frame = cgutils.alloca_once(builder, layout)
            for index, value in enumerate([_STATUS(0), *args]):
                builder.store(value, cgutils.gep_inbounds(builder, frame, 0, index))
            launch = builder.inttoptr(builder.neg(start), _WORD.as_pointer())
            loop, *cut = (builder.load(cgutils.gep(builder, launch, k)) for k in range(4))
            loop_type = self.call_conv.get_function_type(types.none, LOOP_TYPES)
            closure = [builder.ptrtoint(p, _WORD) for p in (self._define_run_part(layout), frame)]
            self.call_conv.call_function(
                builder, builder.inttoptr(loop, loop_type.as_pointer()), types.none, LOOP_TYPES,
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
