"""Writes random kernels in which each thread goes over a window of its neighbours in an image."""

import random

from heddle import cuda


class WindowWriter(random.Random):
    """Its kernel takes `a`, the weights `w` of at least 5 by 5, a radius `r`, and `out`, like `a`."""

    radii = ("1", "2")  # those that it may write as constants

    def axis(self, at, centre, length, weights):
        """The lines that open a loop over `at`, and those that then bring it inside the array."""
        r, d = self.choice(["r", *self.radii, f"w.shape[{weights}] // 2"]), f"d{at}"
        if self.random() < 0.2:
            return [f"for {at} in range(max(0, {centre} - {r}), min({length}, {centre} + {r} + 1)):"], []
        loop = self.choice(
            [
                [f"for {d} in range(-{r}, {r} + 1):", f"    {at} = {centre} {self.choice('+-')} {d}"],
                [f"for {d} in range(w.shape[{weights}]):", f"    {at} = {centre} + {d} - {r}"],
                [
                    f"for {d} in range({centre} - {r}, {centre} + {r} + 1, {self.randint(1, 2)}):",
                    f"    {at} = {d}",
                ],
                [f"for {d} in range({centre} + {r}, {centre} - 2, -1):", f"    {at} = {d}"],
            ]
        )
        edge = self.choice(
            [
                [f"if {at} < 0 or {at} >= {length}:", "    continue"],
                [f"if not 0 <= {at} <= {length} - 2:", "    total += 1", "    continue"],
                [f"{at} = min(max({at}, 0), {length} - 1)"],
                [f"{at} %= {length}"],
                [f"if {at} > {length} - 1:", f"    {at} -= {length}"],
                [f"if {at} < 0:", f"    {at} = -{at}", f"elif {at} >= {length}:", "    break"],
            ]
        )
        return loop, edge

    def kernel(self):
        self.x_first = self.random() < 0.5
        (rows, row_edge), (columns, column_edge) = self.axis("j", "y", "h", 0), self.axis("i", "x", "n", 1)
        work = self.choice(
            [
                ["total += a[j, i] * w[(j - y) % 5, 1]"],
                ["total += a[j, i] * w[2, 3]", "count += 1"],
                ["total = max(total, a[j, i])"],
                ["if a[j, i] > a[y, x]:", "    count += 1"],
            ]
        )
        inner = [*columns, *("    " + line for line in column_edge + work)]
        lines = [
            "x, y = cuda.grid(2)" if self.x_first else "y, x = cuda.grid(2)",
            "h, n = a.shape",
            self.choice(["if y >= h or x >= n:", "if not (0 < y < h - 1 and 3 <= x < n):"]),
            "    return",
            f"total, count = {self.choice(['0.0', 'a[y, x]'])}, 1",
            *rows,
            *("    " + line for line in row_edge + inner),
            f"out[y, x] {self.choice(['=', '+='])} total + count",
        ]
        self.source = "\n    ".join(["def kernel(a, w, r, out):", *lines])
        namespace = {"cuda": cuda}
        exec(self.source, namespace)
        return namespace["kernel"]
