"""A convolution over tokens: three algorithms, one set of weights."""

from collections.abc import Sequence

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.ops import fast_ops
from textclf.layers.ops.fast_ops import argmax, on_tensorflow_cpu, take
from textclf.layers.ops.masking import Shape, Tensor, lowest, masked_max, real_positions, serializable, zero_padding

ALGORITHMS = ("auto", "native", "matmul", "lookup")


@serializable
class TextConvolution(keras.layers.Layer):
    """Convolves a sequence with kernels of several widths, and joins their outputs along the last axis.

    Call it on `(batch, length, features)` vectors, or on the `rows` of a `TokenEmbedding` with `indices=`.
    Positions outside the text or under `mask` count as zeros, so any length works and padding changes nothing.
    There is no activation.

    Args:
        filters: The number of filters of each width.
        kernel_sizes: The widths.
        algorithm: `"native"` is the backend's convolution. `"matmul"` multiplies shifted windows by a matrix and
            needs no cuDNN. `"lookup"` projects each row once, then gathers and adds. `"auto"` is `"matmul"` on a GPU,
            where cuDNN would tune itself anew for each batch shape. Without one it is `"lookup"` when given `indices`,
            and otherwise `"native"`. The attribute may be changed at any time.
        use_bias: Whether to add a bias.
        max_pool: Return each filter's maximum over the real positions. Under `"lookup"` the backward pass then
            visits only the winning positions.
    """

    def __init__(
        self,
        filters: int,
        kernel_sizes: int | Sequence[int] = (3,),
        algorithm: str = "auto",
        use_bias: bool = True,
        max_pool: bool = False,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_sizes = (kernel_sizes,) if isinstance(kernel_sizes, int) else tuple(kernel_sizes)
        if algorithm not in ALGORITHMS:
            raise SettingsError(f"algorithm must be one of {', '.join(ALGORITHMS)} (got {algorithm!r}).")
        if filters < 1 or min(self.kernel_sizes, default=0) < 1:
            raise SettingsError(f"filters and kernel_sizes must be at least 1 (got {filters} and {kernel_sizes}).")
        self.filters = filters
        self.algorithm = algorithm
        self.use_bias = use_bias
        self.max_pool = max_pool
        self._takes_rows = False

    @property
    def chosen_algorithm(self) -> str:
        """The algorithm that runs, with `"auto"` resolved. The rule uses no timing, so a seed fixes the model."""
        if self.algorithm != "auto":
            return self.algorithm
        return "matmul" if fast_ops.has_gpu() else "lookup" if self._takes_rows else "native"

    def build(self, inputs_shape: Shape) -> None:
        self._takes_rows = len(inputs_shape) == 2
        # XLA cannot compile the sparse operators.
        self._sparse = self._takes_rows and self.max_pool and on_tensorflow_cpu()
        self.supports_jit = not (self._sparse and self.chosen_algorithm == "lookup")
        self.kernels = [
            self.add_weight(name=f"kernel_{index}", shape=(width, inputs_shape[-1], self.filters))
            for index, width in enumerate(self.kernel_sizes)
        ]
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.filters * len(self.kernels),), initializer="zeros")

    def call(
        self, inputs: Tensor, mask: Tensor | None = None, indices: Tensor | None = None, training: bool | None = False
    ) -> Tensor:
        mask = real_positions(inputs if indices is None else ops.expand_dims(indices, -1), mask)
        if self.chosen_algorithm == "lookup":
            parts = self._lookup(inputs, mask, indices, bool(training))
        else:
            vectors = zero_padding(inputs if indices is None else take(inputs, indices), mask)
            convolve = _native if self.chosen_algorithm == "native" else _matmul
            parts = [convolve(vectors, kernel) for kernel in self.kernels]
            if self.max_pool:
                parts = [masked_max(part, mask) for part in parts]
        outputs = ops.concatenate(parts, axis=-1)
        if self.use_bias:
            outputs = outputs + self.bias
        return zero_padding(outputs, ops.any(mask, axis=1) if self.max_pool else mask)

    def _lookup(self, inputs: Tensor, mask: Tensor, indices: Tensor | None, training: bool) -> list[Tensor]:
        if indices is None:
            inputs = ops.reshape(zero_padding(inputs, mask), (-1, inputs.shape[-1]))
            indices = ops.reshape(ops.arange(ops.shape(inputs)[0], dtype="int32"), ops.shape(mask))
        # Row 0 is all zeros, and stands for every position outside the text.
        rows = ops.pad(inputs, ((1, 0), (0, 0)))
        indices = ops.where(mask, ops.cast(indices, "int32") + 1, 0)
        if self._sparse:
            return self._sparse_maxima(rows, indices, mask, training)
        parts = []
        for kernel in self.kernels:
            width = kernel.shape[0]
            matrix = ops.reshape(ops.transpose(kernel, (1, 0, 2)), (-1, width * self.filters))
            # projected[row * width + j] is rows[row] @ kernel[j].
            projected = ops.reshape(ops.matmul(rows, matrix), (-1, self.filters))
            taps = [shifted * width + j for j, shifted in enumerate(_shifts(indices, width))]
            parts.append(_max_of_taps(projected, taps, mask) if self.max_pool else _sum_of_taps(projected, taps))
        return parts

    def _sparse_maxima(self, rows: Tensor, indices: Tensor, mask: Tensor, training: bool) -> list[Tensor]:
        from textclf.layers.ops.sparse_lookup import max_of_windows

        widest = max(self.kernel_sizes)
        windows = ops.stack(_shifts(indices, widest), axis=-1)
        # Padding repeats the text's first window, so it cannot change a maximum.
        first = ops.take_along_axis(windows, argmax(ops.cast(mask, "int32"), axis=1)[:, None, None], axis=1)
        windows = ops.where(ops.expand_dims(mask, -1), windows, first)
        parts = []
        for kernel, width in zip(self.kernels, self.kernel_sizes, strict=True):
            start = (widest - 1) // 2 - (width - 1) // 2
            own_windows = windows[:, :, start : start + width]
            parts.append(max_of_windows(rows, ops.convert_to_tensor(kernel), own_windows, training))
        return parts

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None = None) -> Tensor | None:
        return None if self.max_pool else previous_mask

    def compute_output_spec(
        self, inputs: Tensor, mask: Tensor | None = None, indices: Tensor | None = None, training: bool | None = False
    ) -> Tensor:
        positions = tuple(inputs.shape[:2] if indices is None else indices.shape)
        shape = (*(positions[:1] if self.max_pool else positions), self.filters * len(self.kernel_sizes))
        return keras.KerasTensor(shape, dtype=self.compute_dtype)


def _native(vectors: Tensor, kernel: Tensor) -> Tensor:
    return ops.conv(vectors, kernel, padding="same", data_format="channels_last")


def _matmul(vectors: Tensor, kernel: Tensor) -> Tensor:
    windows = ops.concatenate(_shifts(vectors, kernel.shape[0]), axis=-1)
    return ops.matmul(windows, ops.reshape(kernel, (-1, kernel.shape[-1])))


def _shifts(sequence: Tensor, width: int) -> list[Tensor]:
    """For each tap of a centred kernel, the sequence as that tap sees it."""
    before = (width - 1) // 2
    padded = ops.pad(sequence, [(0, 0), (before, width - 1 - before), *[(0, 0)] * (len(sequence.shape) - 2)])
    return [padded[:, j : (j + 1 - width) or None] for j in range(width)]


def _sum_of_taps(projected: Tensor, taps: list[Tensor]) -> Tensor:
    total = take(projected, taps[0])
    for tap in taps[1:]:
        total = total + take(projected, tap)
    return total


def _max_of_taps(projected: Tensor, taps: list[Tensor], mask: Tensor) -> Tensor:
    # The winners are found without a gradient and then summed again, so that the backward pass handles one
    # position for each filter instead of all of them.
    penalty = ops.where(mask, ops.zeros((), projected.dtype), lowest(projected.dtype))
    winners = argmax(_sum_of_taps(ops.stop_gradient(projected), taps) + ops.expand_dims(penalty, -1), axis=1)
    batch, length = ops.shape(mask)
    filters = projected.shape[-1]
    winners = winners + ops.expand_dims(ops.arange(batch, dtype="int32") * length, -1)
    winning_taps = take(ops.reshape(ops.stack(taps), (len(taps), -1)), winners, axis=1)
    cells = winning_taps * filters + ops.arange(filters, dtype="int32")
    return ops.sum(take(ops.reshape(projected, (-1,)), cells), axis=0)
