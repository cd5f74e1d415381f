"""Compilers that do less than Numba's own, and so finish much sooner.

Numba optimises each function with all that it calls, twice over, and makes machine code of it, though only the
outermost is ever run. LLVM also unrolls every loop. Ours work on whole registers, so that gains nothing.
"""

import operator
from typing import Any, ClassVar, Self

from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

# Passes for syntax that the library's own functions never use.
_UNUSED = {
    "DeadBranchPrune",
    "FindLiterallyCalls",
    "InlineClosureLikes",
    "InlineInlinables",
    "InlineOverloads",
    "LiteralPropagationSubPipelinePass",
    "LiteralUnroll",
    "MakeFunctionToJitFunction",
    "NopythonRewrites",
    "NoPythonSupportedFeatureValidation",
    "RewriteDynamicRaises",
    "RewriteSemanticConstants",
    "WithLifting",
}


class _Lower(Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        if self.metadata["compact"]:
            self.function.attributes.add("optsize")

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        """Numba makes a loop of `x**2`, and leaves it to be unrolled."""
        kind, exponent = self.typeof(expression.lhs.name), self.typeof(expression.rhs.name)
        if operation is operator.pow and exponent == types.literal(2) and isinstance(kind, types.Float):
            value = self.context.cast(self.builder, self.loadvar(expression.lhs.name), kind, result)
            return self.builder.fmul(value, value)
        return super().lower_binop(result, expression, operation)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "antiphase_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> Any:
        state.targetctx = state.targetctx.subtarget(enable_nrt=False)  # also where it was typed with counting
        return super().run_pass(state)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A function that becomes machine code."""

    def _passes(self) -> Any:
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling, tuning.loop_vectorization, tuning.loop_interleaving = False, True, True
        return binding.create_pass_builder(self._codegen._tm, tuning)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        manager = binding.create_new_module_pass_manager()
        manager.add_sroa_pass()
        manager.add_simplify_cfg_pass()
        manager.run(module, self._passes())

    def _optimize_final_module(self) -> None:
        passes = self._passes()
        passes.getModulePassManager().run(self._final_module, passes)


class _LinkOnly(_Library):
    """A function's LLVM code, tidied for its callers to link in. It never reaches the JIT engine."""

    def _optimize_final_module(self) -> None:
        manager = binding.create_new_module_pass_manager()
        manager.add_always_inliner_pass()
        manager.add_global_dead_code_eliminate_pass()
        manager.add_sroa_pass()
        manager.add_instruction_combine_pass()
        manager.add_simplify_cfg_pass()
        manager.run(self._final_module, self._passes())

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

    compact: ClassVar[bool] = False

    def define_pipelines(self) -> list[Any]:
        state, is_ours = self.state, self.state.func_id.modname.startswith("antiphase.")
        # A user's function may `print`, which needs the environment that the engine holds.
        library = _LinkOnly if state.flags.no_cpython_wrapper and is_ours else _Library
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.metadata["compact"] = self.compact
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [
            (_Lowering if step is NativeLowering else step, note)
            for step, note in manager.passes
            if not (is_ours and step.__name__ in _UNUSED)
        ]
        manager.finalize()
        return [manager]


class CompactCompiler(Compiler):
    """Also keeps plain loops as they are written, and does not vectorise them."""

    compact = True
