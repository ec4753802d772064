"""A ufunc, a gufunc and a kernel on a Dask cluster: HEDDLE_DEVICES=2 python examples/dask_cluster.py

Each device gets a worker; with only one, two workers share it. The functions are defined in `__main__`, so
they reach the workers by value. To use many machines, give `Client` the address of a scheduler.
"""

import math
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, Worker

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


def use_device(number: int, dask_worker: Worker) -> None:
    """Each thread has its own device. A worker receives arrays on two threads, and runs tasks on a third."""
    cuda.select_device(number)
    for name in ("offload", "default"):
        dask_worker.executors[name].submit(cuda.select_device, number).result()


def count_on_worker(distances: Any, limit: float) -> tuple[int, int]:
    count = np.zeros(1, np.int64)
    count_within.forall(len(distances))(distances, limit, count)
    return int(count[0]), cuda.get_current_device().id


def main() -> None:
    latitudes, longitudes = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 4000, 100))
    lazy = distance_from_origin(*(da.from_array(each, chunks=(1000, -1)) for each in (latitudes, longitudes)))
    cluster = LocalCluster(
        n_workers=max(len(cuda.gpus), 2),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster) as client:
        workers = list(client.nthreads())
        for number, worker in enumerate(workers):
            client.run(use_device, number % len(cuda.gpus), workers=[worker])

        nearest = least(lazy).compute()
        expected = (EARTH_RADIUS_KM * np.arccos(np.cos(latitudes) * np.cos(longitudes))).min(axis=1)
        np.testing.assert_allclose(nearest, expected, rtol=1e-6)

        # Each part is made on one worker's device and counted on the next one's, so Dask must move it.
        parts, futures = [], []
        for number, part in enumerate(np.array_split(nearest, len(workers))):
            parts.append(client.submit(cuda.to_device, part, workers=workers[number - 1]))
            futures.append(client.submit(count_on_worker, parts[-1], 500.0, workers=workers[number]))
        counts, devices = zip(*client.gather(futures), strict=True)
        sizes = client.nbytes([part.key for part in parts], summary=False)
    print(f"{sum(counts)} of {len(nearest)} tracks pass within 500 km; NumPy counts {(expected < 500).sum()}")
    print(f"Dask moved {sum(sizes.values())} bytes of device arrays, to workers on the devices {devices}")


if __name__ == "__main__":
    main()
