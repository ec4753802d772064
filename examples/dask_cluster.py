"""A ufunc, a gufunc and a kernel on a Dask cluster: python examples/dask_cluster.py

They are defined in `__main__`, so they reach the workers by value. To use many machines, give `Client` the
address of a scheduler, and start one worker for each GPU.
"""

import math
import os
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from heddle import cuda

EARTH_RADIUS_KM = 6371.0


@cuda.jit(device=True)
def haversine(angle: float) -> float:
    return math.sin(angle / 2) ** 2


@cuda.vectorize
def distance_from_origin(latitude: float, longitude: float) -> float:
    chord = haversine(latitude) + math.cos(latitude) * haversine(longitude)
    return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(chord))


@cuda.guvectorize(["(f8[:], f8[:])"], "(n)->()")
def least(row: Any, out: Any) -> None:
    out[0] = math.inf
    for value in row:
        out[0] = min(out[0], value)


@cuda.jit
def count_within(distances: Any, limit: float, count: Any) -> None:
    i = cuda.grid(1)
    if i < len(distances) and distances[i] < limit:
        cuda.atomic.add(count, 0, 1)


def count_on_worker(distances: Any, limit: float) -> tuple[int, int]:
    count = np.zeros(1, np.int64)
    count_within.forall(len(distances))(distances, limit, count)
    return int(count[0]), os.getpid()


def main() -> None:
    latitudes, longitudes = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 4000, 100))
    lazy = distance_from_origin(*(da.from_array(each, chunks=(1000, -1)) for each in (latitudes, longitudes)))
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        nearest = least(lazy).compute()
        expected = (EARTH_RADIUS_KM * np.arccos(np.cos(latitudes) * np.cos(longitudes))).min(axis=1)
        np.testing.assert_allclose(nearest, expected, rtol=1e-6)

        halves = cuda.to_device(nearest).split(len(nearest) // 2)
        pairs = zip(halves, client.scheduler_info()["workers"], strict=True)
        futures = [client.submit(count_on_worker, half, 500.0, workers=worker) for half, worker in pairs]
        counts, processes = zip(*client.gather(futures), strict=True)
    print(f"{sum(counts)} of {len(nearest)} tracks pass within 500 km, by {len(set(processes))} processes")
    print(f"NumPy counts {(expected < 500).sum()}")


if __name__ == "__main__":
    main()
