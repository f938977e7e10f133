"""The numba types of SIMD vectors, and their arithmetic operators. See :mod:`.simd`."""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8
INT32 = ir.IntType(32)

type Parts = list[Any]  # one LLVM vector, or two for the real and the imaginary part


class Vector(types.Type):
    """``LANES`` real numbers of the numba type ``dtype``."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class ComplexVector(types.Type):
    """``LANES`` complex numbers, as two vectors of the real type ``dtype``."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"ComplexVector({dtype})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


@extending.register_model(ComplexVector)
class _ComplexVectorModel(extending.models.StructModel):
    def __init__(self, manager: Any, vector: ComplexVector) -> None:
        part = Vector(vector.dtype)
        super().__init__(manager, vector, [("real", part), ("imag", part)])


extending.make_attribute_wrapper(ComplexVector, "real", "real")
extending.make_attribute_wrapper(ComplexVector, "imag", "imag")


class Emitter:
    """Emits LLVM instructions on vectors whose lanes have the real numba type ``dtype``."""

    def __init__(self, context: Any, builder: Any, dtype: Any) -> None:
        self.context, self.builder, self.dtype = context, builder, dtype
        self.vector_type = context.get_value_type(Vector(dtype))

    def unpack(self, value: Any, value_type: Any) -> Parts:
        """Return the parts of a vector, or of a scalar that is cast and copied to all lanes."""
        if isinstance(value_type, Vector):
            return [value]
        if isinstance(value_type, ComplexVector):
            return cgutils.unpack_tuple(self.builder, value, 2)
        if isinstance(value_type, types.Complex):
            scalars = cgutils.unpack_tuple(self.builder, value, 2)
            return [self.unpack(scalar, value_type.underlying_float)[0] for scalar in scalars]
        return [self.broadcast(self.context.cast(self.builder, value, value_type, self.dtype))]

    def pack(self, parts: Parts) -> Any:
        """Return the value of a ``Vector`` or a ``ComplexVector``."""
        return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(self.builder, parts)

    def make_constant(self, value: float) -> Any:
        return self.broadcast(self.vector_type.element(value))

    def broadcast(self, scalar: Any, count: int = LANES) -> Any:
        undefined = ir.VectorType(scalar.type, count)(ir.Undefined)
        return self.shuffle(self.builder.insert_element(undefined, scalar, INT32(0)), [0] * count)

    def shuffle(self, vector: Any, indices: Iterable[int], second_vector: Any = None) -> Any:
        """Select lanes by their ``indices`` in the concatenation of the two vectors."""
        indices = list(indices)
        mask = ir.VectorType(INT32, len(indices))(indices)
        return self.builder.shuffle_vector(vector, second_vector or vector, mask)

    def call_intrinsic(self, name: str, return_type: Any, *arguments: Any) -> Any:
        """Call an LLVM intrinsic that is overloaded for its first vector result or argument."""
        argument_types = [argument.type for argument in arguments]
        vector = next(t for t in [return_type, *argument_types] if isinstance(t, ir.VectorType))
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(return_type, argument_types),
            f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}",
        )
        return self.builder.call(function, arguments)

    def apply_operator(self, name: str, left: Parts, right: Parts) -> Parts:
        """Emit ``"add"``, ``"sub"``, ``"mul"`` or ``"div"``, as typed by :func:`_type_operator`."""
        builder = self.builder
        emit = getattr(builder, name if isinstance(self.dtype, types.Integer) else f"f{name}")
        if len(left) != len(right):  # a real factor scales both parts
            return [emit(a, b) for a in left for b in right]
        if name == "mul" and len(left) == 2:
            (a, b), (c, d) = left, right
            return [builder.fsub(emit(a, c), emit(b, d)), builder.fadd(emit(a, d), emit(b, c))]
        return list(map(emit, left, right, strict=True))


def _type_operator(name: str, *operands: Any) -> Any:
    """Return the result's type, or None if the operation is not supported."""
    dtypes = {item.dtype for item in operands if isinstance(item, Vector | ComplexVector)}
    n_complex = sum(isinstance(item, ComplexVector | types.Complex) for item in operands)
    if len(dtypes) != 1 or n_complex not in {"mul": (0, 1, 2), "div": (0,)}.get(name, (0, 2)):
        return None
    return (ComplexVector if n_complex else Vector)(dtypes.pop())


def _register_operator(name: str, *functions: Any) -> None:
    def lower_operator(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature.return_type.dtype)
        operands = map(emitter.unpack, arguments, signature.args, strict=True)
        return emitter.pack(emitter.apply_operator(name, *operands))

    for function in functions:
        extending.type_callable(function)(lambda _: lambda a, b: _type_operator(name, a, b))
        for vector in (Vector, ComplexVector):
            for other in (Vector, ComplexVector, types.Number):
                extending.lower_builtin(function, vector, other)(lower_operator)
            extending.lower_builtin(function, types.Number, vector)(lower_operator)


_register_operator("add", operator.add, operator.iadd)
_register_operator("sub", operator.sub, operator.isub)
_register_operator("mul", operator.mul, operator.imul)
_register_operator("div", operator.truediv)


@extending.type_callable(complex)
def _type_complex(context: Any) -> Any:
    return lambda a, b: ComplexVector(a.dtype) if isinstance(a, Vector) and a == b else None


@extending.lower_builtin(complex, Vector, Vector)
def _lower_complex(context: Any, builder: Any, signature: Any, parts: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, parts)
