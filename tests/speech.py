"""Sound that a voice detector takes for speech, at known times."""

import numpy
from scipy import signal

SECONDS = 6
STRETCHES = [(0.5, 2.0), (3.0, 4.2), (5.2, SECONDS)]  # the last runs to the end

# The first three resonances of five vowels, in Hz.
_VOWELS = [
    (730, 1090, 2440),
    (270, 2290, 3010),
    (530, 1840, 2480),
    (570, 840, 2410),
    (300, 870, 2240),
]
_RATE = 16000


def _syllable(length, first, second, pitch):
    """Pulses at a falling pitch, through resonances that glide from one vowel to another."""
    phase = numpy.cumsum(numpy.linspace(pitch * 1.15, pitch * 0.9, length)) / _RATE
    sound = signal.lfilter([1], [1, -0.95], numpy.diff(numpy.floor(phase), prepend=0))
    for start, end in zip(first, second, strict=True):
        pieces, state = numpy.array_split(sound, 20), numpy.zeros(2)
        for piece, hertz in zip(pieces, numpy.linspace(start, end, 20), strict=True):
            poles = [1, -2 * 0.98 * numpy.cos(2 * numpy.pi * hertz / _RATE), 0.98**2]
            piece[:], state = signal.lfilter([sum(poles)], poles, piece, zi=state)
    sound -= sound.mean()
    return 0.4 * sound / abs(sound).max() * signal.windows.tukey(length, 0.5)


def babble():
    """At 16 kHz. It ends in the middle of a frame."""
    generator = numpy.random.default_rng(0)
    sound = generator.normal(0, 0.001, SECONDS * _RATE)
    for start, end in STRETCHES:
        stretch = sound[int(start * _RATE) : int(end * _RATE)]
        for piece in numpy.array_split(stretch, round((end - start) / 0.2)):
            first, second = generator.permutation(_VOWELS)[:2]
            piece += _syllable(piece.size, first, second, generator.uniform(110, 150))
    return sound
