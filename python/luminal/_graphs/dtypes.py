"""Element types, and how NumPy holds each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class DType:
    name: str
    # The type of its .npy files. NumPy has no bf16, so that is held as f32.
    storage: type[np.generic]

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return "f" in self.name

    @property
    def itemsize(self) -> int:
        return 2 if self == bf16 else np.dtype(self.storage).itemsize

    def round(self, values: ArrayLike) -> Array:
        """The nearest floats of this type, with ties to even; or integers, wrapped."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self == bf16:
                wide = np.asarray(values, np.float64)
                # Eight significant bits, and fewer below f32's smallest normal number.
                last_place = np.maximum(np.frexp(wide)[1], -125) - 8
                values = np.ldexp(np.rint(np.ldexp(wide, -last_place)), last_place)
            return np.asarray(values).astype(self.storage)

    def to_bits(self, values: ArrayLike) -> Array:
        """The bit patterns of the rounded values, as unsigned integers."""
        rounded = self.round(values)
        if self == bf16:
            return np.asarray(rounded.view(np.uint32) >> 16, np.uint16)
        return rounded.view(f"u{self.itemsize}")

    def from_bits(self, bits: Array) -> Array:
        if self == bf16:
            bits = np.asarray(bits.astype(np.uint32) << 16)
        return bits.view(self.storage)


f64 = DType("f64", np.float64)
f32 = DType("f32", np.float32)
f16 = DType("f16", np.float16)
bf16 = DType("bf16", np.float32)
i64 = DType("i64", np.int64)
i32 = DType("i32", np.int32)
i8 = DType("i8", np.int8)
i1 = DType("i1", np.bool_)

DTYPES = (f64, f32, f16, bf16, i64, i32, i8, i1)
