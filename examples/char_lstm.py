"""Train an LSTM to predict the next character of a text, with gradients from `npx.vjp`."""

from pkg import np, npx

TEXT = "a small cell reads one letter, keeps what matters, and guesses which comes next. " * 8
HIDDEN, STEPS, BATCH, UPDATES, RATE = 64, 24, 16, 150, 3.0

letters, codes = np.unique(list(TEXT), return_inverse=True)
SIZE = len(letters)
LSTM = {"mode": "lstm", "state_size": HIDDEN, "num_layers": 1}

np.random.seed(0)
parameters = np.random.normal(0, 0.2, 4 * HIDDEN * (SIZE + HIDDEN + 2))
weight, bias = np.random.normal(0, 0.2, (SIZE, HIDDEN)), np.zeros(SIZE)

for update in range(UPDATES + 1):
    places = np.arange(STEPS + 1)[:, None] + np.random.randint(0, len(TEXT) - STEPS, BATCH)
    batch = npx.one_hot(codes[places], SIZE)
    inputs, targets = batch[:-1], batch[1:]

    states, lstm_back = npx.vjp(npx.rnn, inputs, parameters, **LSTM)
    kept, dropout_back = npx.vjp(npx.dropout, states, p=0.1)
    scores, layer_back = npx.vjp(npx.fully_connected, kept, weight, bias, flatten=False)

    chances = np.exp(scores - scores.max(axis=-1, keepdims=True))
    chances /= chances.sum(axis=-1, keepdims=True)
    if update % 30 == 0:
        print(f"update {update}: loss {-np.log((chances * targets).sum(axis=-1)).mean():.3f}")

    layer_grads = layer_back((chances - targets) / (STEPS * BATCH))
    states_grad = dropout_back(layer_grads["x"])["data"]
    parameters -= RATE * lstm_back(states_grad, wrt="parameters")["parameters"]
    weight -= RATE * layer_grads["weight"]
    bias -= RATE * layer_grads["bias"]
