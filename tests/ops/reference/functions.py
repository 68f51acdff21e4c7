"""The elementary and the special functions."""

import math
from statistics import NormalDist

import numpy as np

from .common import OPS, op
from .core import binary, unary

SAME = "trunc signbit log1p expm1 log10 tan asin acos atan sinh cosh asinh acosh atanh"
OPS |= {name: unary(getattr(np, name)) for name in SAME.split()}
SAME = "atan2 hypot copysign nextafter logaddexp gcd"
OPS |= {name: binary(getattr(np, name)) for name in SAME.split()}
OPS["softplus"] = lambda x: np.logaddexp(x, 0)

BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66}


def each(function):
    return np.vectorize(function, otypes=[float])


@op
def erfc(x):
    return each(math.erfc)(x)


@op
def erfcx(x):
    fraction = x
    for k in range(40, 0, -1):
        fraction = x + k / 2 / fraction
    return np.where(x > 5, 1 / math.sqrt(math.pi) / fraction, np.exp(x * x) * erfc(x))


@op
def log_ndtr(x):
    z = x / math.sqrt(2)
    return np.where(x < 0, np.log(erfcx(-z) / 2) - z * z, np.log1p(-erfc(z) / 2))


@op
def ndtri(x):
    ends = {0: -math.inf, 1: math.inf}
    return each(lambda p: NormalDist().inv_cdf(p) if 0 < p < 1 else ends.get(p, math.nan))(x)


@op
def erfinv(x):
    far = np.sign(x) * -ndtri((1 - abs(x)) / 2) / math.sqrt(2)
    return np.where(abs(x) < 1e-5, x * math.sqrt(math.pi) / 2, far)


def is_pole(x):
    return (x <= 0) & (x == np.floor(x))


@op
def lgamma(x):
    return np.where(is_pole(x), np.inf, each(math.lgamma)(np.where(is_pole(x), 1, x)))


@op
def digamma(x):
    z = np.where(x < 0, 1 - x, x)
    w = z + 20
    y = np.log(w) - 0.5 / w - sum(b / k / w**k for k, b in BERNOULLI.items())
    y = y - 1 / z - sum(1 / (z + k) for k in range(1, 20))
    reflected = np.where(is_pole(x), np.nan, y - np.pi / np.tan(np.pi * (x - np.round(x))))
    return np.where(x < 0, reflected, y)


@op
def zeta(a, b):
    """For b above -100."""
    w = b + 200
    y, rising = w ** (1 - a) / (a - 1) + w**-a / 2, a
    for k, bernoulli in BERNOULLI.items():
        y = y + np.nan_to_num(bernoulli / math.factorial(k) * rising * w ** (1 - a - k))
        rising = rising * (a + k - 1) * (a + k)
    y = y + sum((b + k) ** -a for k in range(200))
    return np.where(a >= 1, np.where((a == 1) | is_pole(b), np.inf, y), np.nan)


@op
def polygamma(x, n):
    return (-1) ** (n + 1) * float(math.factorial(n)) * zeta(n + 1.0, x) if n else digamma(x)


def scaled_bessel(x, order):
    size = abs(x)
    term, near = (size / 2) ** order, 0
    for k in range(1, 100):
        near, term = near + term, term * size * size / (4 * k * (k + order))
    term, far = 1 / np.sqrt(2 * np.pi * size), 0
    for k in range(1, 20):
        far, term = far + term, term * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k * size)
    y = np.where(size < 30, near * np.exp(-size), far)
    return np.copysign(y, x) if order else y


def bessel(x, order):
    x = np.clip(x, -800, 800)
    return scaled_bessel(x, order) * np.exp(abs(x))


OPS |= {"i0": lambda x: bessel(x, 0), "i0e": lambda x: scaled_bessel(x, 0)}
OPS |= {"i1": lambda x: bessel(x, 1), "i1e": lambda x: scaled_bessel(x, 1)}
