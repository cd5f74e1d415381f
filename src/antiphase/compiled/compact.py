"""Compilers that do less than Numba's own, and so finish sooner.

LLVM unrolls every loop. Ours already work on whole registers, so that gains nothing, and takes three times as
long to compile. Numba also optimises each function with all that it calls, and makes machine code of it, though
only the outermost is ever run. For a deep tree of calls that doubles the time.
"""

from typing import Any, ClassVar, Self

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

# Passes for syntax that the library's own functions never use. They take a tenth of the time.
_UNUSED = {
    "WithLifting",
    "InlineClosureLikes",
    "MakeFunctionToJitFunction",
    "RewriteDynamicRaises",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}


class _Lower(Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "compact_lowering"
    lowering_class = _Lower


class _LinkOnly(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM code as it was emitted, for its callers to link in. It never reaches the JIT engine."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Self:
        return self

    def set_env(self, name: str, environment: object) -> None:
        pass


class Compiler(CompilerBase):  # type: ignore[misc]
    """Leaves the library's inner functions to be optimised once, in the loop that calls them."""

    lowering: ClassVar[type] = NativeLowering

    def define_pipelines(self) -> list[Any]:
        state, is_ours = self.state, self.state.func_id.modname.startswith("antiphase.")
        # A user's function may `print`, which needs the environment that the engine holds.
        if state.flags.no_cpython_wrapper and is_ours:
            state.library = _LinkOnly(state.targetctx.codegen(), state.func_id.func_qualname)
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [
            (self.lowering if step is NativeLowering else step, note)
            for step, note in manager.passes
            if not (is_ours and step.__name__ in _UNUSED)
        ]
        manager.finalize()
        return [manager]


class CompactCompiler(Compiler):
    """Also keeps plain loops as they are written: neither unrolled nor vectorised."""

    lowering = _Lowering
