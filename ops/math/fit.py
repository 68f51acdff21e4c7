"""Prints the fitted polynomials of this folder's C files. It needs mpmath."""

from collections.abc import Callable

import mpmath as mp

Function = Callable[[mp.mpf], mp.mpf]

mp.mp.dps = 80


def fit(name: str, function: Function, low: float, high: float, count: int) -> None:
    """Interpolates at Chebyshev's nodes, and prints the coefficients from the constant one up."""
    low, high = mp.mpf(low), mp.mpf(high)
    nodes = [(low + high + (high - low) * mp.cospi((k + 0.5) / count)) / 2 for k in range(count)]
    powers = mp.matrix([[t**k for k in range(count)] for t in nodes])
    coefficients = mp.lu_solve(powers, [function(t) for t in nodes])
    print(f"{name}: {{{', '.join(f'{float(c):.9g}' for c in coefficients)}}}")


def odd_tail(function: Function) -> Function:
    """P, for function(x) = x (1 + x^2 P(x^2))."""
    return lambda t: (function(mp.sqrt(t)) / mp.sqrt(t) - 1) / t


def erfcx(t: mp.mpf) -> mp.mpf:
    """P, for erfcx(x) = (1 - t) (1 + t P(t)), where t = x / (x + 2)."""
    x = 2 * t / (1 - t)
    return (mp.erfc(x) * mp.exp(x * x) / (1 - t) - 1) / t


def erfinv_over_x(w: mp.mpf) -> mp.mpf:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def of_ratio(function: Function) -> Function:
    """The function of x, as one of (x - 2) / (x + 2)."""
    return lambda t: function(2 * (1 + t) / (1 - t))


def bessel(order: int) -> Function:
    """I(x) exp(-x) sqrt(2 pi x), as a function of 8 / x."""
    return lambda t: mp.besseli(order, 8 / t) * mp.exp(-8 / t) * mp.sqrt(16 * mp.pi / t)


root = mp.findroot(mp.digamma, 1.5)
fit("asin", odd_tail(mp.asin), 0, 0.25, 7)
fit("atan", odd_tail(mp.atan), 0, 1, 11)
fit("erfcx", erfcx, 0, 1, 12)
fit("erfinv, central", lambda t: erfinv_over_x(t + 2), -2, 2, 12)
fit("erfinv, tail", lambda t: erfinv_over_x((t + 0.25) ** -2) * (t + 0.25), -0.155, 0.25, 15)
fit("lgamma", of_ratio(lambda x: mp.loggamma(x) / (x - 1) / (x - 2)), -1 / 3, 1 / 3, 10)
fit("digamma", of_ratio(lambda x: mp.digamma(x) / (x - root)), -1 / 3, 1 / 3, 10)
fit("i0", bessel(0), 0, 1, 7)
fit("i1", bessel(1), 0, 1, 7)
