"""Stream a signal through a prepared LSTM, one frame at a time, allocating no arrays."""

from pkg import np, npx

FEATURES, HIDDEN, FRAMES = 16, 64, 500

# A trained model would give these: torch.nn.LSTM(FEATURES, HIDDEN).state_dict().
np.random.seed(0)
weights = {
    "weight_ih_l0": np.random.normal(0, 0.2, (4 * HIDDEN, FEATURES)),
    "weight_hh_l0": np.random.normal(0, 0.1, (4 * HIDDEN, HIDDEN)),
}
step = npx.prepare(
    npx.rnn,
    parameters=npx.rnn_pack(weights, "lstm"),
    mode="lstm",
    state_size=HIDDEN,
    num_layers=1,
    state_outputs=True,
)

# Each frame is one step of one sequence.
frames = np.sin(np.arange(FRAMES * FEATURES, dtype="float32") / 9).reshape(FRAMES, 1, 1, FEATURES)
output, h, c = np.zeros((3, 1, 1, HIDDEN))
for frame in frames:
    step(frame, h, c, out=(output, h, c))

at_once, _, _ = step(frames.reshape(FRAMES, 1, FEATURES))
print("same as the whole signal at once:", np.array_equal(output[0], at_once[-1]))
