"""The math, reduce, bitset and graph families."""

import heapq

import numpy as np

from .common import each_int, op


@op
def ctz(x):
    return each_int(lambda v: (v & -v).bit_length() - 1 if v else 8 * x.itemsize, x)


def to_complex(x):
    return x[..., 0] + 1j * x[..., 1]


def to_pairs(z):
    return np.stack([z.real, z.imag], -1)


@op
def fft(x, inverse=False):
    return to_pairs((np.fft.ifft if inverse else np.fft.fft)(to_complex(x)))


@op
def fft_convolve(a, b):
    a, b = to_complex(a), to_complex(b)
    return to_pairs(sum(a[..., j, None] * np.roll(b, j, -1) for j in range(a.shape[-1])))


@op
def semiring_matmul(a, b, semiring):
    add, multiply, zero = {
        "min_plus": (np.min, np.add, np.inf),
        "max_plus": (np.max, np.add, -np.inf),
        "max_times": (np.max, np.multiply, -np.inf),
        "or_and": (np.max, np.logical_and, False),
    }[semiring]
    return add(multiply(a[:, :, None], b), axis=1, initial=zero)


@op
def count_nonzero(x, axis=None):
    return np.count_nonzero(x, axis)


@op
def histogram(x, bins):
    x = x.astype(np.int64)
    return np.bincount(x[(x >= 0) & (x < bins)], minlength=bins)


@op
def segment_sum(x, offsets):
    y, bounds = np.zeros((len(offsets) - 1, *x.shape[1:]), x.dtype), np.maximum(offsets, 0)
    for i in range(len(y)):
        y[i] = x[bounds[i] : bounds[i + 1]].sum(0, x.dtype)
    return y


@op
def scatter(x, index, updates, axis=0):
    y, before = x.copy(), (slice(None),) * axis
    for at, place in np.ndenumerate(index):
        if -x.shape[axis] <= place < x.shape[axis]:
            y[(*before, place)] = updates[before + at]
    return y


@op
def compact(x, mask):
    return np.concatenate([x[mask], np.zeros_like(x[~mask])]), mask.sum()


def members(bits):
    return np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little"))


@op
def bitset_and_not(a, b):
    return a & ~b


@op
def bitset_subset(a, b):
    return np.isin(members(a), members(b)).all()


@op
def bitset_count(bits):
    return len(members(bits))


@op
def bitset_test(bits, index):
    return np.isin(index, members(bits))


@op
def bitset_set(bits, index, value=True):
    flags = np.unpackbits(bits.view(np.uint8), bitorder="little")
    flags[index[(index >= 0) & (index < len(flags))]] = value
    return np.packbits(flags, bitorder="little").view(np.uint32)


@op
def bitset_rank(bits, index):
    return np.searchsorted(members(bits), index)


@op
def bitset_select(bits, rank):
    places = np.append(members(bits), -1)
    return places[np.where((rank >= 0) & (rank < len(places)), rank, -1)]


def edges_of(offsets, targets):
    """For each node, the number and the target of each of its edges that is in range."""
    bounds, ends = np.clip(offsets, 0, len(targets)).tolist(), targets.tolist()
    nodes = range(len(bounds) - 1)
    return [[(e, ends[e]) for e in range(*bounds[u : u + 2]) if ends[e] in nodes] for u in nodes]


@op
def frontier_step(offsets, targets, frontier):
    edges = edges_of(offsets, targets)
    return np.isin(range(len(edges)), [v for u in np.flatnonzero(frontier) for _, v in edges[u]])


@op
def shortest_paths(offsets, targets, weights, sources):
    """Dijkstra's algorithm."""
    edges, weights, y = edges_of(offsets, targets), weights.tolist(), [np.inf] * len(sources)
    heap = [(0.0, u) for u in np.flatnonzero(sources).tolist()]
    while heap:
        distance, u = heapq.heappop(heap)
        if distance < y[u]:
            y[u] = distance
            for e, v in edges[u]:
                heapq.heappush(heap, (distance + weights[e], v))
    return np.array(y)


@op
def bfs(offsets, targets, sources):
    y = shortest_paths(offsets, targets, np.ones(len(targets)), sources)
    return np.where(np.isinf(y), -1, y)


@op
def connected_components(offsets, targets):
    """Union and find."""
    parents = list(range(len(offsets) - 1))

    def find(u):
        while parents[u] != u:
            parents[u] = parents[parents[u]]
            u = parents[u]
        return u

    for u, edges in enumerate(edges_of(offsets, targets)):
        for _, v in edges:
            low, high = sorted((find(u), find(v)))
            parents[high] = low
    return np.array([find(u) for u in range(len(parents))])
