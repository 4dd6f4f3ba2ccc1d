"""A linear-phase low-pass filter with the least ripple, beside scipy.signal.remez."""

import numpy as np
from matplotlib.figure import Figure
from scipy import signal

import mgen

HALF = 20  # the filter has 2 * HALF + 1 taps
PASS, STOP = (0, 0.2), (0.25, 0.5)  # cycles a sample


def ripple_at_most(band, gain, sign):
    """x holds the cosine coefficients, then the ripple: sign * (gain - response) <= ripple."""

    def constraints(frequency):
        cosines = np.cos(2 * np.pi * np.outer(frequency, np.arange(HALF + 1)))
        return np.c_[sign * cosines, np.ones(len(frequency))], sign * gain

    return mgen.ForAll(constraints, over=band)


def response(taps, band):
    frequencies, values = signal.freqz(taps, worN=np.linspace(*band, 20_001), fs=1)
    return frequencies, np.abs(values)


def ripple(taps):
    return max(np.abs(response(taps, PASS)[1] - 1).max(), response(taps, STOP)[1].max())


bands = [(PASS, 1), (STOP, 0)]
families = [ripple_at_most(band, gain, sign) for band, gain in bands for sign in (+1, -1)]
result = mgen.solve_semi_infinite(np.r_[np.zeros(HALF + 1), 1], families)
print(result)

taps = np.r_[result.x[HALF:0:-1] / 2, result.x[0], result.x[1:-1] / 2]
remez = signal.remez(len(taps), [*PASS, *STOP], [1, 0], fs=1)
print(f"ripple: {ripple(taps):.7f}, and from remez {ripple(remez):.7f}")
assert np.isclose(ripple(taps), result.objective, rtol=1e-8, atol=0)
assert ripple(taps) <= ripple(remez)

figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
for label, design, style in (("mgen", taps, "-"), ("remez", remez, ":")):
    frequencies, gains = response(design, (0, 0.5))
    axes.plot(frequencies, 20 * np.log10(gains), style, label=label)
axes.hlines(20 * np.log10(result.objective), *STOP, "gray", "--", label="ripple")
axes.set(xlabel="cycles a sample", ylabel="gain (dB)", ylim=(-80, 5), title=f"{len(taps)} taps")
axes.legend()
figure.savefig("fir_filter.png")
