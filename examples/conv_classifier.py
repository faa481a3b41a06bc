"""Train a small convolutional network to tell bars apart, with gradients from `npx.vjp` alone."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from pkg import np, npx

Array = NDArray[Any]
# An operator, the arrays that training changes, and its other arguments.
Layer = tuple[Callable[..., Any], dict[str, Array], dict[str, Any]]

SIDE, CLASSES, BATCH, UPDATES, RATE = 12, 4, 32, 100, 0.5


def draw_batch(rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Noisy images of one bar, which is level, rising, upright or falling, and their labels."""
    labels = rng.integers(0, CLASSES, count)
    angle = (labels * np.pi / CLASSES)[:, None, None]
    row, column = np.mgrid[:SIDE, :SIDE][:, None] - rng.uniform(3, SIDE - 4, (2, count, 1, 1))
    bars = np.exp(-((row * np.cos(angle) + column * np.sin(angle)) ** 2))
    return (bars + rng.normal(0, 0.3, bars.shape))[:, None].astype("float32"), labels


def make_layers(rng: np.random.Generator) -> list[Layer]:
    def block(channels: int, filters: int) -> list[Layer]:
        weight = rng.normal(0, 0.1, (filters, channels, 3, 3)).astype("float32")
        running = {"running_mean": np.zeros(filters), "running_var": np.ones(filters)}
        return [
            (npx.convolution, {"weight": weight}, {"pad": 1}),
            (npx.batch_norm, {"gamma": np.ones(filters), "beta": np.zeros(filters)}, running),
            (npx.relu, {}, {}),
        ]

    last = {
        "weight": rng.normal(0, 0.3, (CLASSES, 16)).astype("float32"),
        "bias": np.zeros(CLASSES),
    }
    return [
        *block(1, 8),
        (npx.pooling, {}, {"kernel": 2, "stride": 2}),
        *block(8, 16),
        (npx.pooling, {}, {"pool_type": "avg", "global_pool": True}),
        (npx.fully_connected, last, {}),
        (npx.log_softmax, {}, {}),
    ]


def update(layers: list[Layer], x: Array, labels: Array) -> float:
    """One step of gradient descent on the cross-entropy. Returns the loss before it."""
    tape = []
    for op, parameters, options in layers:
        x, back = npx.vjp(op, x, **parameters, **options)
        tape.append((back, parameters))
    head = npx.one_hot(labels, CLASSES, on_value=-1 / len(labels))
    loss = float((head * x).sum())
    for back, parameters in reversed(tape):
        gradients = back(head)
        for name, array in parameters.items():
            array -= RATE * gradients.pop(name)
        [head] = gradients.values()  # what is left is that of the layer's input
    return loss


def predict(layers: list[Layer], x: Array) -> Array:
    """Outside `vjp`, batch_norm uses the running statistics that training has left."""
    for op, parameters, options in layers:
        x = op(x, **parameters, **options)
    return x


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    layers = make_layers(rng)
    for step in range(UPDATES + 1):
        loss = update(layers, *draw_batch(rng, BATCH))
        if step % 10 == 0:
            print(f"update {step}: loss {loss:.3f}")
    images, labels = draw_batch(rng, 500)
    print(f"accuracy on new images: {(predict(layers, images).argmax(1) == labels).mean():.1%}")
