"""SIMD vectors for numba kernels: ``LANES`` numbers that one instruction processes.

numba's automatic vectoriser gives up on loops over many arrays, and is slow to compile. A kernel
on these vectors reads like scalar code, and LLVM maps them to the registers of any CPU.

Vectors are real or complex. They support ``+``, ``-``, ``*``, ``/``, ``.real``, ``.imag`` and
``complex(real, imag)``, and a scalar operand is cast to the vector's dtype. The intrinsics below
work only inside kernels, on C-contiguous arrays, with non-negative indices. Each takes the numba
types of its arguments, and returns its signature and a function that emits its instructions.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import DTypeLike

from sdpkit._utils.simd_types import INT32, LANES, ComplexVector, Emitter, Vector

CACHE_LINE_BYTES = 64
N_LOG_TERMS = 5  # of the series for the logarithm, whose error is then below 1e-9

# numba's annotation keeps the `context` parameter, which callers do not pass.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start at a cache line, so that no vector spans two lines."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % CACHE_LINE_BYTES)


def _define_intrinsic(signature: Any, dtype: Any, emit: Callable[..., Any]) -> tuple[Any, Any]:
    """Return an intrinsic's definition, which calls ``emit(emitter, *arguments)``."""
    if any(isinstance(item, types.Array) and item.layout != "C" for item in signature.args):
        raise TypeError(f"SIMD intrinsics need C-contiguous arrays, not {signature.args}.")
    return signature, lambda context, builder, _, arguments: emit(
        Emitter(context, builder, dtype), *arguments
    )


def _get_real_type(dtype: Any) -> Any:
    return dtype.underlying_float if isinstance(dtype, types.Complex) else dtype


def _get_index_type(array: Any) -> Any:
    return types.intp if array.ndim == 1 else types.UniTuple(types.intp, array.ndim)


def _locate_item(emitter: Emitter, array_type: Any, value: Any, index: Any) -> tuple[Any, Any]:
    """Return a pointer to an item, and the number of items from there to the last axis' end."""
    context, builder = emitter.context, emitter.builder
    array = context.make_array(array_type)(context, builder, value)
    indices = [index] if array_type.ndim == 1 else cgutils.unpack_tuple(builder, index)
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return pointer, builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], indices[-1])


def _make_mask(emitter: Emitter, count: Any, size: int) -> Any:
    """Return a mask of the first ``count`` of ``size`` lanes."""
    counts = emitter.broadcast(emitter.builder.trunc(count, INT32), size)
    return emitter.builder.icmp_signed("<", counts.type(list(range(size))), counts)


@intrinsic
def load(context: Any, array: Any, index: Any) -> Any:
    """Return ``array[index]`` and the next items of the last axis, with zeros beyond its end."""
    return _define_load(array, 1 + isinstance(array.dtype, types.Complex))


@intrinsic
def load_pairs(context: Any, array: Any, index: Any) -> Any:
    """As :func:`load`, but return pairs of real items as real and imaginary parts."""
    return _define_load(array, 2)


def _define_load(array: Any, n_parts: int) -> Any:
    dtype = _get_real_type(array.dtype)
    item_size = 1 + isinstance(array.dtype, types.Complex)  # in real numbers

    def emit(emitter: Emitter, value: Any, index: Any) -> Any:
        builder = emitter.builder
        data_type = ir.VectorType(emitter.vector_type.element, n_parts * LANES)
        pointer, n_items = _locate_item(emitter, array, value, index)
        pointer = builder.bitcast(pointer, data_type.as_pointer())
        result = cgutils.alloca_once(builder, data_type)
        count = builder.mul(n_items, n_items.type(item_size))
        is_full = builder.icmp_signed(">=", count, count.type(data_type.count))
        with builder.if_else(is_full, likely=True) as (full, partial):
            with full:
                builder.store(builder.load(pointer, align=1), result)
            with partial:
                arguments = pointer, INT32(1), _make_mask(emitter, count, data_type.count)
                data = emitter.call_intrinsic("masked.load", data_type, *arguments, data_type(None))
                builder.store(data, result)
        data, size = builder.load(result), data_type.count
        return emitter.pack(
            [emitter.shuffle(data, range(k, size, n_parts)) for k in range(n_parts)]
        )

    result_type = (ComplexVector if n_parts == 2 else Vector)(dtype)
    return _define_intrinsic(result_type(array, _get_index_type(array)), dtype, emit)


@intrinsic
def store(context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a real ``vector`` along the last axis from ``array[index]``, up to that axis' end."""

    def emit(emitter: Emitter, value: Any, index: Any, data: Any) -> None:
        builder = emitter.builder
        pointer, n_items = _locate_item(emitter, array, value, index)
        pointer = builder.bitcast(pointer, emitter.vector_type.as_pointer())
        data = _convert_lanes(emitter, data, vector.dtype)
        is_full = builder.icmp_signed(">=", n_items, n_items.type(LANES))
        with builder.if_else(is_full, likely=True) as (full, partial):
            with full:
                builder.store(data, pointer, align=1)
            with partial:
                arguments = data, pointer, INT32(1), _make_mask(emitter, n_items, LANES)
                emitter.call_intrinsic("masked.store", ir.VoidType(), *arguments)

    return _define_intrinsic(types.void(array, _get_index_type(array), vector), array.dtype, emit)


def _locate_block(emitter: Emitter, blocks: Any, value: Any, index: Any) -> list[Any]:
    """Return a pointer to each part of a block."""
    builder, n_parts = emitter.builder, blocks.ndim - 1
    data = emitter.context.make_array(blocks)(emitter.context, builder, value).data
    first = builder.bitcast(data, emitter.vector_type.as_pointer())
    first = builder.gep(first, [builder.mul(index, index.type(n_parts))])
    return [builder.gep(first, [INT32(part)]) for part in range(n_parts)]


@intrinsic
def load_block(context: Any, blocks: Any, index: Any) -> Any:
    """Return a vector of ``(n, LANES)``, or a complex one of ``(n, 2, LANES)``."""

    def emit(emitter: Emitter, value: Any, index: Any) -> Any:
        pointers = _locate_block(emitter, blocks, value, index)
        return emitter.pack([emitter.builder.load(pointer, align=1) for pointer in pointers])

    result_type = (ComplexVector if blocks.ndim == 3 else Vector)(blocks.dtype)
    return _define_intrinsic(result_type(blocks, types.intp), blocks.dtype, emit)


@intrinsic
def store_block(context: Any, blocks: Any, index: Any, vector: Any) -> Any:
    """Write the ``vector`` that :func:`load_block` reads."""

    def emit(emitter: Emitter, value: Any, index: Any, data: Any) -> None:
        pointers = _locate_block(emitter, blocks, value, index)
        for pointer, part in zip(pointers, emitter.unpack(data, vector), strict=True):
            emitter.builder.store(part, pointer, align=1)

    return _define_intrinsic(types.void(blocks, types.intp, vector), blocks.dtype, emit)


@intrinsic
def gather(context: Any, array: Any, index: Any, offsets: Any) -> Any:
    """Return the real items that follow ``array[index]`` by the integer vector ``offsets``."""

    def emit(emitter: Emitter, value: Any, index: Any, offsets: Any) -> Any:
        builder, result = emitter.builder, emitter.vector_type(None)
        pointer, _ = _locate_item(emitter, array, value, index)
        for lane in map(INT32, range(LANES)):
            item = builder.load(builder.gep(pointer, [builder.extract_element(offsets, lane)]))
            result = builder.insert_element(result, item, lane)
        return result

    return _define_intrinsic(
        Vector(array.dtype)(array, _get_index_type(array), offsets), array.dtype, emit
    )


@intrinsic
def clear(context: Any, array: Any, length: Any) -> Any:
    """Set ``array[:length]`` to zero."""

    def emit(emitter: Emitter, value: Any, length: Any) -> None:
        builder = emitter.builder
        fields = emitter.context.make_array(array)(emitter.context, builder, value)
        n_bytes = builder.mul(length, fields.itemsize)
        for size in cgutils.unpack_tuple(builder, fields.shape)[1:]:
            n_bytes = builder.mul(n_bytes, size)
        cgutils.memset(builder, fields.data, n_bytes, 0)

    return _define_intrinsic(types.void(array, types.intp), _get_real_type(array.dtype), emit)


@intrinsic
def broadcast(context: Any, scalar: Any) -> Any:
    """Return a vector with a real ``scalar`` in all lanes."""
    return _define_intrinsic(Vector(scalar)(scalar), scalar, Emitter.broadcast)


def _convert_lanes(emitter: Emitter, data: Any, source: Any) -> Any:
    builder, target = emitter.builder, emitter.dtype
    if data.type == emitter.vector_type:
        return data
    if isinstance(source, types.Integer):
        return builder.sitofp(data, emitter.vector_type)
    if isinstance(target, types.Integer):
        return builder.fptosi(data, emitter.vector_type)
    convert = builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc
    return convert(data, emitter.vector_type)


@intrinsic
def cast(context: Any, vector: Any, dtype: Any) -> Any:
    """Convert a real ``vector`` to a ``dtype`` such as ``np.int32``, which rounds towards zero."""

    def emit(emitter: Emitter, data: Any, _: Any) -> Any:
        return _convert_lanes(emitter, data, vector.dtype)

    return _define_intrinsic(Vector(dtype.dtype)(vector, dtype), dtype.dtype, emit)


@intrinsic
def clip(context: Any, vector: Any, low: Any, high: Any) -> Any:
    """Limit a real ``vector`` to the scalars ``low`` and ``high``. NaN becomes ``low``."""

    def emit(emitter: Emitter, data: Any, *limits: Any) -> Any:
        builder = emitter.builder
        for comparison, value in zip("><", limits, strict=True):
            limit = emitter.broadcast(value)
            data = builder.select(builder.fcmp_ordered(comparison, data, limit), data, limit)
        return data

    return _define_intrinsic(vector(vector, vector.dtype, vector.dtype), vector.dtype, emit)


def _define_unary(name: str, vector: Any) -> Any:
    return _define_intrinsic(
        vector(vector), vector.dtype, lambda emitter, x: emitter.call_intrinsic(name, x.type, x)
    )


@intrinsic
def absolute(context: Any, vector: Any) -> Any:
    """Return the absolute values of a real ``vector``."""
    return _define_unary("fabs", vector)


@intrinsic
def sqrt(context: Any, vector: Any) -> Any:
    """Return the square roots of a real ``vector``."""
    return _define_unary("sqrt", vector)


@intrinsic
def log(context: Any, vector: Any) -> Any:
    """Return the natural logarithms of a real ``vector`` of positive, finite, normal numbers."""
    info = np.finfo(vector.dtype.name)

    def emit(emitter: Emitter, data: Any) -> Any:
        builder, constant, integer = emitter.builder, emitter.make_constant, ir.IntType(info.bits)
        # Split the number into 2 ** exponent and a mantissa from sqrt(1/2) to sqrt(2).
        bits = builder.bitcast(data, ir.VectorType(integer, LANES))
        min_mantissa = builder.bitcast(constant(math.sqrt(0.5)), bits.type)
        shift = emitter.broadcast(integer(int(info.nmant)))
        exponent = builder.ashr(builder.sub(bits, min_mantissa), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), data.type)
        # log(mantissa) = 2 * artanh(s), whose series has the terms 2 * s ** k / k for odd k.
        s = builder.fdiv(builder.fsub(mantissa, constant(1)), builder.fadd(mantissa, constant(1)))
        square, series = builder.fmul(s, s), constant(2 / (2 * N_LOG_TERMS - 1))
        for k in range(2 * N_LOG_TERMS - 3, 0, -2):
            series = builder.fadd(builder.fmul(series, square), constant(2 / k))
        octaves = builder.fmul(builder.sitofp(exponent, data.type), constant(math.log(2)))
        return builder.fadd(octaves, builder.fmul(s, series))

    return _define_intrinsic(vector(vector), vector.dtype, emit)


@intrinsic
def square_magnitude(context: Any, vector: Any) -> Any:
    """Return ``real ** 2 + imag ** 2`` of a complex ``vector``."""

    def emit(emitter: Emitter, data: Any) -> Any:
        builder = emitter.builder
        return builder.fadd(*(builder.fmul(part, part) for part in emitter.unpack(data, vector)))

    return _define_intrinsic(Vector(vector.dtype)(vector), vector.dtype, emit)


@intrinsic
def sum_lanes(context: Any, vector: Any) -> Any:
    """Return the sum of a real ``vector``."""

    def emit(emitter: Emitter, data: Any) -> Any:
        zero = data.type.element(0)
        return emitter.call_intrinsic("vector.reduce.fadd", zero.type, zero, data)

    return _define_intrinsic(vector.dtype(vector), vector.dtype, emit)


@intrinsic
def scatter_add(context: Any, array: Any, rows: Any, column: Any, vector: Any) -> Any:
    """Add each lane of a complex ``vector`` to ``array[floor(rows), column]``.

    ``rows`` is a float vector. The last row receives the lanes outside the array, and NaN.
    """

    def emit(emitter: Emitter, value: Any, rows: Any, column: Any, data: Any) -> None:
        context, builder = emitter.context, emitter.builder
        fields = context.make_array(array)(context, builder, value)
        n_rows, n_columns = cgutils.unpack_tuple(builder, fields.shape)
        (last_row,) = emitter.unpack(builder.sub(n_rows, n_rows.type(1)), types.intp)
        is_inside = builder.and_(
            builder.fcmp_ordered(">=", rows, emitter.make_constant(0)),
            builder.fcmp_ordered("<", rows, last_row),
        )
        rows = builder.fptosi(
            builder.select(is_inside, rows, last_row), ir.VectorType(INT32, LANES)
        )
        real, imag = emitter.unpack(data, vector)
        for lane in range(LANES):
            row = builder.zext(builder.extract_element(rows, INT32(lane)), n_rows.type)
            pair = emitter.shuffle(real, [lane, LANES + lane], imag)
            pointer = builder.gep(fields.data, [builder.add(builder.mul(row, n_columns), column)])
            pointer = builder.bitcast(pointer, pair.type.as_pointer())
            builder.store(builder.fadd(builder.load(pointer, align=1), pair), pointer, align=1)

    return _define_intrinsic(types.void(array, rows, types.intp, vector), vector.dtype, emit)
