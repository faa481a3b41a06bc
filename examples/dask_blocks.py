"""A random array too large for one machine: each worker draws its own blocks of one stream."""

from typing import Any

import dask.array
from distributed import Client
from numpy.typing import NDArray

from pkg import np, npx

IMAGES, IMAGE_SHAPE, BLOCK = 64, (3, 33, 33), 7


def process(indices: NDArray[Any]) -> NDArray[Any]:
    """The images with these consecutive numbers. Offsets count elements from the first image."""
    offset = int(indices[0]) * int(np.prod(IMAGE_SHAPE))
    images = np.random.normal(size=(len(indices), *IMAGE_SHAPE), seed=1, offset=offset)
    npx.dropout(images, 0.2, "always", out=images, seed=2, offset=offset)
    return npx.pooling(images, kernel=3, stride=3, pool_type="avg")


def main() -> None:
    indices = dask.array.arange(IMAGES, chunks=BLOCK)
    pooled = indices.map_blocks(
        process,
        chunks=(indices.chunks[0], 3, 11, 11),
        new_axis=(1, 2, 3),
        meta=np.empty((0, 0, 0, 0)),
    )
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        distributed = pooled.compute()
    print("equal to one process:", distributed.tobytes() == process(np.arange(IMAGES)).tobytes())


if __name__ == "__main__":
    main()
