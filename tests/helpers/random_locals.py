"""Writes random kernels that fill a small local array, and then sort, search and shuffle it."""

import random

import numpy as np

from heddle import cuda

STEPS = [
    """for p in range(N):
    for q in range(N - 1 - p):
        if w[q] {order} w[q + 1]:
            w[q], w[q + 1] = w[q + 1], w[q]""",
    """for p in range(1, N):
    key, q = w[p], p - 1
    while q >= 0 and w[q] {order} key:
        w[q + 1] = w[q]
        q -= 1
    w[q + 1] = key""",
    """for p in range(N):
    at = p
    for q in range(p + 1, N):
        if w[q] {order} w[at]:
            at = q
    w[p], w[at] = w[at], w[p]""",
    """at = 0
while at < N - 1:
    if w[at] {order} x:
        break
    at += 1
x = w[at]""",
    """for p in range(N - 1, {low}, -{step}):
    if w[p] {order} w[0]:
        continue
    w[p] = w[p - 1] - x""",
    """for p in range(i + {low}, i + N, {step}):
    w[p - i] += a[i, p - i]""",
    """for p in range(i + N - 1, i + {low}, -{step}):
    x += w[p - i] * p""",
    """span = N // 2
while span > 0:
    for p in range(span):
        w[p] += w[p + span]
    span //= 2""",
    """for turn in range(i % 3):
    w[0], w[-1] = w[-1] + x, w[0]""",
    "w[i % N] = x",
    "x = w[{step} * (i % (N // {step}))]",
    "w[{step} * (i % (N // {step})) + {step} - 1] += x",
    "x += w[-1 - i % N]",
    "x = w[{low} if x {order} w[1] else N - 1]",
    "if x {order} w[{low}]:\n    x = w[1]\nelse:\n    w[1] = x",
    "if w[0] {order} w[1] and i % 5 == 0:\n    return",
]


class LocalArrayWriter(random.Random):
    """Its kernel takes `a` and `out`, each with a row of `length` items for each thread."""

    def __init__(self, seed):
        super().__init__(seed)
        self.length = self.randint(3, 9)
        self.dtype = self.choice([np.float32, np.float64, np.int32, np.uint8])

    def step(self):
        fields = {
            "order": self.choice(["<", ">", ">="]),
            "low": self.randint(0, 2),
            "step": self.randint(1, 3),
        }
        return self.choice(STEPS).format(**fields)

    def kernel(self):
        parts = [
            "i = cuda.grid(1)\nif i >= len(a):\n    return",
            f"N = {self.choice([self.length, 'a.shape[1]'])}",
            "w, x = cuda.local.array(9, a.dtype)[:N], a[i, 0]"
            if self.random() < 0.2
            else f"w, x = cuda.local.array({self.length}, a.dtype), a[i, 0]",
            "for p in range(N):\n    w[p] = a[i, p]",
            *(self.step() for _ in range(self.randint(1, 4))),
            "w[0] += x\nfor p in range(N):\n    out[i, p] = w[p]",
        ]
        self.source = "\n".join(["def kernel(a, out):", *parts]).replace("\n", "\n    ")
        namespace = {"cuda": cuda}
        exec(self.source, namespace)
        return namespace["kernel"]
