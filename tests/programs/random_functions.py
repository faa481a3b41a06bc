"""Draws functions as source text, by trying each line on real arrays."""

import re

import numpy
from numpy.lib.stride_tricks import sliding_window_view

import pkg

DTYPES = ["float32"] * 8 + ["float64"] * 2 + ["float16", "int32", "int64", "int8", "uint8", "bool"]


def _templates(text):
    return re.split(r"; |\n", text.strip())


# {a} and {b} are earlier arrays, {f} is a float one, and {x} is an input. The other fields are in
# `Draw.field`. These give the same bits however they are run.
EXACT = _templates("""
{a} + {b}; {a} - {b}; {a} * {b}; {a} * {like}; {like} + {a}; {a} * {number}; {number} - {a}; -{a}
abs({a}); np.maximum({a}, {b}); np.minimum({a}, {number}); np.clip({a}, -1, 2); {a} ** 2
np.where({like} > 0, {a}, {b}); np.maximum({a}, 0); {a}.astype({float}); {a}.max({axis})
{a}.min({axis}, keepdims=True); {a}.T; {a}.swapaxes({axis}, {axis}); {a}[{slices}]; {a}[{slices}]
{a}.reshape({shape}); {a}.reshape({shape}); np.flip({a}, {axis}); np.expand_dims({a}, {axis})
np.broadcast_to({a}, (2, *{a}.shape)); windows({a}, 2, {axis}); np.tile({a}, 2)
{a}.repeat(2, {axis}); np.concatenate([{a}, {b}], {axis})
np.concatenate([{a}, {like}, {a} * 2], {axis}); np.stack([{a}, {b}], {axis}); np.pad({a}, {pads})
np.pad({a}, {pads}, constant_values=1); np.pad({a}, {pads}, {mode}); np.roll({a}, 1, {axis})
{a}.take([0, -1, 0], {axis}); np.array_split({a}, 2, {axis})[-1]; np.zeros_like({a})
written({a}, np.s_[{slices}], {number})
""")

# These jump, so their operands must be exact.
JUMPS = _templates("""
{a} > {b}; {a} == {like}; np.where({a} > 0, {a}, {b}); np.floor({a}); np.sign({a}); {a} // 2
{a} % 3; {a}.argmax({axis}); np.clip({a}, 0, 100).astype({dtype}); {a} & {b}; ~{a}; {a}.any({axis})
{a}.take(({b} > 0).sum(-1) % 2 - 1, {axis}); ({a} + {x}).clip(0, 100).astype({x}.dtype)
""")

ROUNDED = _templates("""
np.tanh({a}); np.sin({f}); np.exp(-abs({f})); np.sqrt(abs({f}) + 1); np.log1p(abs({f}))
{a} / (abs({f}) + 1); npx.sigmoid({f}); npx.softmax({f}, axis={axis}); {activated}; {a}.sum({axis})
{a}.sum({axis}, keepdims=True) + {a}; {a}.mean({axis}, keepdims=True); {a}.sum(); {a} - {a}.mean()
{a}.var({axis}); {a} @ {matrix}; {a} @ {a}.mT; {a} @ {b}; {matrix}.T @ {a}.mT; {dense}; {dense}
{convolved}; {convolved}; {convolved}; {normalised}; {pooled}; {f} * {channels}; {f} + {channels}
np.tanh({x} + {f})
""")

TEMPLATES = EXACT + JUMPS + ROUNDED
# What the optimiser folds into a product, or must not.
LAYERS = [t for t in TEMPLATES if re.search("conv|dense|normalised|activated|channels|np.pad", t)]


def written(array, key, value):
    """A view from before a write, which must see it."""
    array = array + 0
    view = array[None][0]
    array[key] += array.dtype.type(abs(value))
    return view


class Draw:
    """A function of `inputs`: its `lines` each set a name, and it returns the `outputs`."""

    def __init__(self, seed):
        self.rng = numpy.random.default_rng(seed)
        self.constants = {"np": numpy, "npx": pkg.npx, "windows": sliding_window_view}
        self.constants["written"] = written
        self.lines, self.used = {}, set()
        shape = [self.pick([1, 2, 3, 4, 5, 8, 17]) for _ in range(self.pick([1, 2, 2, 3, 3, 4]))]
        if self.rng.random() < 0.1:  # several blocks of a fused loop
            shape = [*shape[:2], self.pick([300, 1031])]
        is_network = seed % 3 == 0
        if is_network:
            shape = [
                self.pick([1, 2]),
                *(self.pick([1, 3, 4, 9]) for _ in range(self.pick([2, 3]))),
            ]
        dtypes = DTYPES[:11] if is_network else DTYPES
        shapes = [shape, shape, shape[1:], [1 if i else n for i, n in enumerate(shape)]]
        self.inputs = {
            f"x{i}": self.array(self.pick(shapes) if i else shape, self.pick(dtypes))
            for i in range(self.pick([1, 2, 3]))
        }
        self.values, self.exact = dict(self.inputs), set(self.inputs)
        length = self.pick([2, 4, 8, 16, 24])
        while len(self.lines) < length:
            self.try_line(self.pick(self.pick([LAYERS, TEMPLATES]) if is_network else TEMPLATES))
        names = [*self.values]
        self.outputs = [names[-1], *(self.pick(names) for _ in range(self.pick([0, 1, 2, 4])))]

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def array(self, shape, dtype):
        whole = self.rng.integers(-12, 13, shape)
        if numpy.dtype(dtype).kind == "f":
            return numpy.asarray(whole / 4).astype(dtype)
        return numpy.asarray(whole > 0 if dtype == "bool" else whole).astype(dtype)

    def constant(self, shape, dtype):
        self.constants[name := f"c{len(self.constants)}"] = self.array(shape, dtype)
        return name

    def recent(self, names):
        return names[-min(self.rng.geometric(0.6), len(names))]

    def activated(self, text):
        kinds = ["{}", "npx.relu({})", "np.maximum({}, 0)", "np.tanh({})", "npx.sigmoid({})"]
        kinds += ["np.clip({}, 0, 6)", "npx.leaky_relu({}, act_type='gelu')", "npx.leaky_relu({})"]
        return self.pick(kinds).format(text)

    def normalised(self, text, channels, dtype):
        gamma, beta, mean, variance = (self.constant([channels], dtype) for _ in range(4))
        return f"npx.batch_norm({text}, {gamma}, {beta}, {mean}, abs({variance}) + 1)"

    def convolved(self, name, array):
        rank, channels = array.ndim - 2, array.shape[1]
        groups = self.pick([1, 1, channels])
        filters = groups * self.pick([1, 2, 5])
        kernel = [self.pick([1, 2, 3]) for _ in range(rank)]
        layer = self.pick(["convolution"] * 3 + ["deconvolution"])
        sizes = [filters, channels // groups] if layer[0] == "c" else [channels, filters // groups]
        weight = self.constant([*sizes, *kernel], array.dtype)
        bias = self.pick([None, self.constant([filters], array.dtype)])
        if self.rng.random() < 0.5:
            pads = [(0, 0), (0, 0), *self.rng.integers(0, 3, (rank, 2)).tolist()]
            name = f"np.pad({name}, {pads}{self.pick(['', '', ', constant_values=1'])})"
        stride, dilate, pad = ([self.pick(each)] * rank for each in ([1, 2], [1, 1, 2], [0, 1]))
        options = f"stride={stride}, dilate={dilate}, pad={pad}, num_group={groups}"
        text = f"npx.{layer}({name}, {weight}, {bias}, {options})"
        per_filter = self.constant([filters] + [1] * rank, array.dtype)
        scaled = [f"({text} * {per_filter})", f"({text} - {per_filter})"]
        return self.activated(
            self.pick([text, self.normalised(text, filters, array.dtype), *scaled])
        )

    def dense(self, name, array):
        units = self.pick([1, 3, 16, 20])
        weight = self.constant([units, array.shape[-1]], array.dtype)
        bias = self.constant(
            self.pick([[units], [units], [1], [*array.shape[:-1], 1]]), array.dtype
        )
        layer = f"npx.fully_connected({name}, {weight}, flatten=False)"
        product = self.pick([layer, f"({name} @ {weight}.T)"])
        return self.activated(f"{product} {self.pick('++-*')} {bias}")

    def field(self, key, names):
        """`names` has the arrays of this line."""
        name = names.get("a") or names["f"]
        array, pick = self.values[name], self.pick
        shape, dtype = array.shape, array.dtype
        match key:
            case "axis":
                return str(pick(range(-array.ndim, array.ndim)))
            case "number":
                return pick(["2", "-1", "0.5", "0", "1", "np.float32(3)"])
            case "like":
                sizes = [pick([n, n, 1]) for n in shape][pick([0, 0, 1]) :]
                return self.constant(sizes, pick([dtype, dtype, pick(DTYPES)]))
            case "channels":
                return self.constant([shape[1]] + [1] * (array.ndim - 2), dtype)
            case "matrix":
                return self.constant([shape[-1], pick([1, 4, 19])], pick([dtype, "float32"]))
            case "dtype" | "float":
                return repr(pick(DTYPES if key == "dtype" else DTYPES[:11]))
            case "slices":
                parts = [":", ":", "::-1", "1:", ":-1", "::2", "0", "-1", "1:2", "None, :"]
                return ", ".join([*(pick(parts) for _ in shape), "..."])
            case "shape":
                options = [[-1], [-1, shape[-1]], [shape[0], -1], [1, *shape], [1, shape[0], -1]]
                return str(pick([*options, [2, -1], [*shape[::-1]]]))
            case "pads":
                return str(self.rng.integers(0, 3, (array.ndim, 2)).tolist())
            case "mode":
                return repr(pick(["edge", "reflect", "wrap"]))
            case "activated":
                return self.activated(name)
            case "normalised":
                return self.activated(self.normalised(name, shape[1], dtype))
            case "pooled":
                kind, kernel = pick(["max", "avg"]), [2] * (array.ndim - 2)
                return f"npx.pooling({name}, kernel={kernel}, pool_type={kind!r})"
        return getattr(self, key)(name, array)

    def try_line(self, template):
        jumps, is_rounded = template in JUMPS, template in ROUNDED
        usable = [name for name in self.values if not jumps or name in self.exact]
        floats = [name for name in usable if self.values[name].dtype.kind == "f"]
        try:
            names = {"x": self.pick([*self.inputs]), "b": self.recent(usable)}
            names |= {"a": self.recent(usable)} if "{a}" in template else {}
            names |= {"f": self.recent(floats)} if "{f}" in template or "a" not in names else {}
            text = re.sub(
                r"{(\w+)}", lambda m: names.get(m[1]) or self.field(m[1], names), template
            )
            with numpy.errstate(all="raise", under="ignore"):
                value = eval(text, {**self.constants, **self.values})
        except (ValueError, TypeError, IndexError, ArithmeticError, AttributeError):
            return
        if not 0 < value.size < 50_000 or value.ndim > 5 or not abs(value * 1.0).max() < 500:
            return
        self.lines[name := f"t{len(self.lines)}"], self.values[name] = text, value
        self.used.add(template)
        is_exact = set(re.findall(r"\bt\d+", text)) <= self.exact
        if is_exact and not (is_rounded and value.dtype.kind == "f"):
            self.exact.add(name)

    def function(self, *arguments, disturb=lambda name, value: value):
        names = self.constants | dict(zip(self.inputs, arguments, strict=True))
        for name, text in self.lines.items():
            names[name] = disturb(name, eval(text, names))
        return tuple(names[name] for name in self.outputs)

    def tolerances(self):
        """Ten times what each output moves by when every rounded result is a few bits off."""

        def disturb(name, value):
            if name in self.exact or value.dtype.kind != "f":
                return value
            size = 4 * numpy.finfo(value.dtype).eps * max(abs(value).max(), 1)
            return (value + size * self.rng.uniform(-1, 1, value.shape)).astype(value.dtype)

        trials = [self.function(*self.inputs.values(), disturb=disturb) for _ in range(4)]
        return [
            10 * max(abs(trial[i].astype(float) - self.values[name]).max() for trial in trials)
            for i, name in enumerate(self.outputs)
        ]

    def __str__(self):
        """The lines that the outputs need."""
        needed, lines = set(self.outputs), [f"return {', '.join(self.outputs)}"]
        for name, value in reversed((self.constants | self.values).items()):
            if name in needed:
                needed.update(re.findall(r"\b[txc]\d+", text := self.lines.get(name, "given")))
                lines.append(f"{name} = {text}  # {value.dtype} {value.shape}")
        return "\n".join(reversed(lines))
