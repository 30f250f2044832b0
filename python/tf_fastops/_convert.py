"""Turns arguments into tensors. Dtypes are settled here; shapes are checked by the ops."""

import functools
import numbers
import operator
import os
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

TensorLike = Any
Size: TypeAlias = int | tf.Tensor

FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
INTEGERS = (tf.int32, tf.int64)
INT64_MAX = 2**63 - 1  # tf.int64.max takes half as long as a small op
_NUMPY = (np.ndarray, np.generic)
_BUILT_IN = (int, float, str, list, tuple, type(None))


def is_tensor(value: Any) -> bool:
    """`tf.is_tensor`, which takes longer than a small op to say no."""
    return not isinstance(value, _BUILT_IN) and tf.is_tensor(value)


def _is_plain(value: TensorLike) -> bool:
    """Whether it is Python or NumPy data, which may adopt another dtype."""
    if isinstance(value, list | tuple):
        return not any(map(is_tensor, tf.nest.flatten(value)))
    return isinstance(value, (*_NUMPY, numbers.Number, range))


def _converted(name: str, value: TensorLike, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, tf.RaggedTensor):
        raise ValueError(
            f"{name} is a RaggedTensor; pass its flat_values, or to_tensor(). To scatter by row, "
            "pass its values, and Segments.from_offsets(its row_splits) as the index, with axis=0"
        )
    if isinstance(value, tf.SparseTensor):
        raise ValueError(
            f"{name} is a SparseTensor; pass its values, or tf.sparse.to_dense of it. To scatter "
            "by row, the index is its indices[:, 0]; for gather_scatter, that is the target, "
            "indices[:, 1] the source, and its values are the weights"
        )
    try:
        return convert(value)
    except ValueError as error:
        raise ValueError(
            f"{name} is a {type(value).__name__} that cannot become a dense tensor: {error}"
        ) from None


def tensor_of(name: str, value: TensorLike) -> tf.Tensor:
    return value if isinstance(value, tf.Tensor) else _converted(name, value, tf.convert_to_tensor)


def array_of(name: str, value: TensorLike) -> np.ndarray:
    array: np.ndarray = _converted(name, value, np.asarray)
    return array


def _dtype_of(name: str, array: np.ndarray) -> tf.DType:
    if array.itemsize > 8:
        raise TypeError(f"{name} has dtype {array.dtype}, which TensorFlow lacks; cast it")
    return tf.as_dtype(array.dtype)


def _numpy(name: str, value: TensorLike) -> np.ndarray:
    array = array_of(name, value)
    if array.dtype.kind not in "iuf" and array.dtype != tf.bfloat16.as_numpy_dtype:
        raise TypeError(f"{name} has dtype {array.dtype}; it must hold real numbers")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _adopt(name: str, array: np.ndarray, dtype: tf.DType) -> tf.Tensor:
    if dtype.is_integer and array.size:
        if array.dtype.kind not in "iu":
            raise TypeError(f"{name} has dtype {array.dtype}; it must hold integers ({dtype.name})")
        narrower = not np.can_cast(array.dtype, dtype.as_numpy_dtype)
        if narrower and not dtype.min <= int(array.min()) <= int(array.max()) <= dtype.max:
            raise ValueError(f"{name} has values that do not fit in {dtype.name}")
    return tf.convert_to_tensor(array.astype(dtype.as_numpy_dtype, copy=False))


def _default_dtype(arrays: list[np.ndarray], allowed: tuple[tf.DType, ...]) -> tf.DType:
    if tf.int32 not in allowed or any(array.dtype.kind == "f" for array in arrays):
        return tf.float32
    return (
        tf.int32 if all((array == array.astype(np.int32)).all() for array in arrays) else tf.int64
    )


def _are_ready(allowed: tuple[tf.DType, ...], values: list[TensorLike]) -> bool:
    """Whether `data` has nothing to do. Dtypes go by identity, as their `==` is slow."""
    if not isinstance(values[0], tf.Tensor):
        return False
    dtype = values[0].dtype
    for value in values[1:-1] if values[-1] is None else values[1:]:
        if not isinstance(value, tf.Tensor) or value.dtype is not dtype:
            return False
    return id(dtype) in map(id, allowed)


def data(allowed: tuple[tf.DType, ...], **values: TensorLike) -> list[tf.Tensor]:
    """Convert data arguments to one dtype: that of the tensors, else NumPy's, else the default.

    The last of several is optional, and may stay None.
    """
    if _are_ready(allowed, ready := list(values.values())):
        return ready
    first, *others = values
    given = {n: v for n, v in values.items() if v is not None or n not in others[-1:]}
    if missing := [name for name, value in given.items() if value is None]:
        raise TypeError(f"{missing[0]} is None; it must be a tensor")
    arrays = {n: _numpy(n, v) for n, v in given.items() if _is_plain(v)}
    tensors = {n: tensor_of(n, v) for n, v in given.items() if n not in arrays}
    dtypes = {name: tensor.dtype for name, tensor in tensors.items()} or {
        name: _dtype_of(name, array)
        for name, array in arrays.items()
        if isinstance(given[name], _NUMPY)
    }
    leader = next(iter(dtypes), first)
    dtype = dtypes[leader] if dtypes else _default_dtype(list(arrays.values()), allowed)
    if dtype not in allowed:
        names = ", ".join(option.name for option in allowed)
        raise TypeError(f"{leader} has dtype {dtype.name}; it must be one of {names}")
    for name, other in dtypes.items():
        if other != dtype:
            raise TypeError(
                f"{name} has dtype {other.name} but {leader} has {dtype.name}; cast one of them"
            )
    tensors.update({name: _adopt(name, array, dtype) for name, array in arrays.items()})
    return [tensors.get(name) for name in values]


def indices(name: str, value: TensorLike) -> tf.Tensor:
    if isinstance(value, tf.Tensor) and (value.dtype is tf.int64 or value.dtype is tf.int32):
        return value
    # int64 where there is a choice: TensorFlow keeps int32 on the host.
    if value is None or _is_plain(value):
        return _adopt(name, _numpy(name, value), tf.int64)
    tensor = tensor_of(name, value)
    if tensor.dtype.is_floating and tensor.shape.num_elements() == 0:
        return tf.cast(tensor, tf.int64)  # what NumPy, TensorFlow and Keras make of []
    if tensor.dtype not in INTEGERS:
        raise TypeError(f"{name} has dtype {tensor.dtype.name}; it must be int32 or int64")
    return tensor


def integer(name: str, value: Any) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} is {value!r}; it must be an integer")


def attribute(name: str, value: Any) -> int:
    """An integer that an op's attribute can hold."""
    number = integer(name, value)
    if not -INT64_MAX - 1 <= number <= INT64_MAX:
        raise ValueError(f"{name} is {number}; it must fit in 64 bits")
    return number


def size(name: str, value: Any) -> Size:
    """A count, as an int if it is known now."""
    if is_tensor(value):
        tensor = indices(name, value)
        value = tensor.numpy() if tf.executing_eagerly() else tf.get_static_value(tensor)
        if value is None:
            return tensor
    count = integer(name, value)
    if not 0 <= count <= INT64_MAX:
        raise ValueError(f"{name} is {count}; it must be from 0 to 2**63 - 1")
    return count


def check_memory(name: str, value: int, needed_bytes: int) -> None:
    """Refuses a size before NumPy does, without naming it, or the system kills the process."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed_bytes > memory:
        shown = value if value <= INT64_MAX else "beyond 2**63"
        raise ValueError(
            f"{name} is {shown}, which needs more than this machine's {memory >> 30} GiB of memory"
        )


def length(name: str, tensor: tf.Tensor, axis: int) -> Size:
    """The size of an axis, as an int if it is known now."""
    rank = tensor.shape.rank
    if rank is not None and not -rank <= axis < rank:
        raise ValueError(f"{name} has shape {tensor.shape}, so it has no axis {axis}")
    known: int | None = None if rank is None else tensor.shape[axis]
    return tf.shape(tensor)[axis] if known is None else known


def _size_constant(count: int, small: bool) -> tf.Tensor:
    # From NumPy, as TensorFlow's NumPy behaviour would take any Python number for an int32.
    return tf.constant(np.int32(count) if small else np.int64(count))


@functools.lru_cache(maxsize=1024)
def eager_size(count: int, small: bool) -> tf.Tensor:
    with tf.device("/CPU:0"):
        return _size_constant(count, small)


def host_sizes(*sizes: Size) -> list[tf.Tensor]:
    """Sizes as op inputs of one dtype. int32 if they fit, because that stays on the host."""
    if tf.executing_eagerly() and set(map(type, sizes)) == {int}:
        small = max(sizes) < 2**31
        return [eager_size(count, small) for count in sizes]
    small = all(s.dtype == tf.int32 if isinstance(s, tf.Tensor) else s < 2**31 for s in sizes)
    dtype = tf.int32 if small else tf.int64
    return [tf.cast(s, dtype) if is_tensor(s) else _size_constant(s, small) for s in sizes]


def host_size(count: Size) -> tf.Tensor:
    if type(count) is int and tf.executing_eagerly():
        return eager_size(count, count < 2**31)
    return host_sizes(count)[0]


def optional(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    """An optional op input is a list of 0 or 1."""
    return [] if tensor is None else [tensor]


def widen(tensor: tf.Tensor) -> tf.Tensor:
    """16-bit floats are computed in float32."""
    return tf.cast(tensor, tf.float32) if tensor.dtype in (tf.float16, tf.bfloat16) else tensor
