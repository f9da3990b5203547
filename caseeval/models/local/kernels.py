"""Two CPU kernels that PyTorch lacks, compiled by Numba. All their arithmetic is float32.

Writing a token waits for memory, so weights that stay in bfloat16 double its speed. A bfloat16 is
the upper half of a float32, so a 32-bit word holds two, and a shift or a mask widens each.
"""

import threading
from typing import Any

import numba
import numpy as np

BLOCK = 32  # rows of weights, which stay in the cache while every row of the input meets them
_launching = threading.Lock()  # one of Numba's thread pools takes no two callers
_last = threading.local()


def launch(kernel: Any, threads: int, *arguments: Any) -> Any:
    with _launching:
        if getattr(_last, "threads", None) != threads:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            _last.threads = threads
        return kernel(*arguments)


@numba.njit(inline="always")
def _widened(word: Any) -> Any:
    return np.uint32(word << 16).view(np.float32), np.uint32(word & 0xFFFF0000).view(np.float32)


@numba.njit(inline="always", fastmath=True)
def _four_rows(even: Any, odd: Any, i: int, words: Any, j: int, other: int, y: Any) -> None:
    """Four rows by two outputs: eight sums, which is as many as keep a core's registers busy."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.float32(0)
    for k in range(words.shape[1]):
        a_even, a_odd = _widened(words[j, k])
        b_even, b_odd = _widened(words[other, k])
        a0 += a_even * even[i, k] + a_odd * odd[i, k]
        b0 += b_even * even[i, k] + b_odd * odd[i, k]
        a1 += a_even * even[i + 1, k] + a_odd * odd[i + 1, k]
        b1 += b_even * even[i + 1, k] + b_odd * odd[i + 1, k]
        a2 += a_even * even[i + 2, k] + a_odd * odd[i + 2, k]
        b2 += b_even * even[i + 2, k] + b_odd * odd[i + 2, k]
        a3 += a_even * even[i + 3, k] + a_odd * odd[i + 3, k]
        b3 += b_even * even[i + 3, k] + b_odd * odd[i + 3, k]
    y[i, j], y[i + 1, j], y[i + 2, j], y[i + 3, j] = a0, a1, a2, a3
    y[i, other], y[i + 1, other], y[i + 2, other], y[i + 3, other] = b0, b1, b2, b3


@numba.njit(inline="always", fastmath=True)
def _one_row(even: Any, odd: Any, i: int, words: Any, j: int) -> Any:
    total = np.float32(0)
    for k in range(words.shape[1]):
        of_even, of_odd = _widened(words[j, k])
        total += of_even * even[i, k] + of_odd * odd[i, k]
    return total


@numba.njit(fastmath=True, cache=True)
def _apart(x: Any, rows: int) -> Any:
    """Its even and its odd columns, with rows of zeros to make up the number."""
    parts = np.zeros((2, rows, x.shape[1] // 2), np.float32)
    for i in range(len(x)):
        for k in range(parts.shape[2]):
            parts[0, i, k], parts[1, i, k] = x[i, 2 * k], x[i, 2 * k + 1]
    return parts[0], parts[1]


@numba.njit(parallel=True, fastmath=True, cache=True, nogil=True)
def multiply(x: Any, words: Any) -> Any:
    """x (rows, inputs) times the transposed weights (an even number of outputs, inputs / 2)."""
    in_fours, outputs = (len(x) + 2) // 4 * 4, len(words)
    even, odd = _apart(x, max(in_fours, len(x)))
    y = np.empty((len(even), outputs), np.float32)
    for block in numba.prange((outputs + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        half = min(BLOCK, outputs - first) // 2
        for i in range(0, in_fours, 4):
            for j in range(first, first + half):  # two streams, which the processor fetches ahead
                _four_rows(even, odd, i, words, j, j + half, y)
        for i in range(in_fours, len(x)):
            for j in range(first, first + 2 * half):
                y[i, j] = _one_row(even, odd, i, words, j)
    return y[: len(x)]


@numba.njit(parallel=True, fastmath=True, cache=True, nogil=True)
def attend(query: Any, buffer: Any, starts: Any, slots: Any, scale: float) -> Any:
    """Each row over its own slots, where they lie. Row i has slots[starts[i]:starts[i + 1]].

    `query` and the output are (key heads, rows × query heads per key head, head size). The log of
    each softmax's denominator comes second.
    """
    heads, rows, size = len(query), len(starts) - 1, query.shape[2]
    group = query.shape[1] // rows
    output, log_weight = np.zeros_like(query), np.empty(query.shape[:2], np.float32)
    for job in numba.prange(heads * rows):
        head, row = job // rows, job % rows
        own, first = slots[starts[row] : starts[row + 1]], row * group
        weights = np.empty((group, len(own)), np.float32)
        for at, slot in enumerate(own):
            for member in range(group):
                total = np.float32(0)
                for k in range(size):
                    total += query[head, first + member, k] * buffer[0, head, slot, k]
                weights[member, at] = total * scale
        for member in range(group):
            log_weight[head, first + member] = _to_softmax(weights[member])
        for at, slot in enumerate(own):
            for member in range(group):
                weight = weights[member, at]
                for k in range(size):
                    output[head, first + member, k] += weight * buffer[1, head, slot, k]
    return output, log_weight


@numba.njit(fastmath=True, cache=True)
def _to_softmax(scores: Any) -> Any:
    top, total = scores.max(), np.float32(0)
    for at in range(len(scores)):
        scores[at] = np.exp(scores[at] - top)
        total += scores[at]
    scores /= total
    return top + np.log(total)
