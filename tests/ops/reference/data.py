"""Hashes, text, decoding, images and matching: by a library where there is one, else one by one."""

import binascii
import hashlib
import re
import zlib

import blake3 as official_blake3
import numpy as np

from .common import op, rows


def each_message(function, x, dtype, *shape):
    values = [function(row.tobytes()) for row in rows(x)]
    return np.array(values, dtype).reshape(x.shape[:-1] + shape)


@op
def crc32(x):
    return each_message(zlib.crc32, x, "u4")


@op
def adler32(x):
    return each_message(zlib.adler32, x, "u4")


def fnv1a(message, value, prime, bits):
    for byte in message:
        value = (value ^ byte) * prime % 2**bits
    return value


@op
def fnv1a32(x):
    return each_message(lambda m: fnv1a(m, 0x811C9DC5, 0x01000193, 32), x, "u4")


@op
def fnv1a64(x):
    return each_message(lambda m: fnv1a(m, 0xCBF29CE484222325, 0x100000001B3, 64), x, "u8")


@op
def blake3(x):
    return each_message(lambda m: list(official_blake3.blake3(m).digest()), x, "u1", 32)


@op
def sha256(x):
    return each_message(lambda m: list(hashlib.sha256(m).digest()), x, "u1", 32)


@op
def line_index(x):
    lengths = [len(line) for line in x.tobytes().splitlines(keepends=True)]
    return np.repeat(np.arange(len(lengths)), lengths)


@op
def utf8_validate(x):
    classes = []
    for character in x.tobytes().decode(errors="surrogateescape"):
        later = len(character.encode(errors="ignore")) - 1
        classes += [5] if later < 0 else [later] + [4] * later
    return np.array(classes)


def decoded(text, grammar, function, size):
    if not re.fullmatch(grammar, text):
        return np.zeros(size), -1
    data = function(text)
    return np.frombuffer(data.ljust(size, b"\0"), "u1"), len(data)


@op
def base64_decode(x):
    return decoded(x.tobytes(), rb"[A-Za-z0-9+/]*={0,2}", binascii.a2b_base64, x.size // 4 * 3)


@op
def hex_decode(x):
    return decoded(x.tobytes(), rb"[0-9A-Fa-f]*", binascii.a2b_hex, x.size // 2)


@op
def rle_decode(values, lengths, size):
    y = np.repeat(values, np.clip(lengths.astype("i8"), 0, size))[:size]
    return np.pad(y, (0, size - y.size)), y.size


@op
def gaussian_blur(x, radius, sigma):
    taps = np.arange(-radius, radius + 1)
    bell = np.exp(-(taps**2) / (2 * sigma**2))
    weights = np.rint(65536 * bell / bell.sum()).astype("i8")
    for axis in (1, 0) if x.size else ():
        places = np.arange(x.shape[axis])
        near = (np.take(x.astype("i8"), places + j, axis, mode="clip") for j in taps)
        x = np.clip((sum(map(np.multiply, weights, near)) + 32768) >> 16, 0, 255)
    return x


@op
def alpha_over(fg, bg):
    fg = fg.astype("i8")
    return np.minimum(fg + (bg * (255 - fg[..., 3:]) + 127) // 255, 255)


@op
def downsample_2x(x):
    return (x.reshape(x.shape[0] // 2, 2, x.shape[1] // 2, 2, 4).sum(axis=(1, 3)) + 2) >> 2


@op
def upsample_2x(x):
    return x.repeat(2, 0).repeat(2, 1)


@op
def color_filter(x, brightness=1, contrast=1, saturate=1, invert=0):
    def blend(p, q, amount):
        return np.clip(p + ((q - p) * round(65536 * amount) >> 16), 0, 255)

    v = blend(128, blend(0, x[..., :3].astype("i8"), brightness), contrast)
    v = blend((v @ [13933, 46871, 4732] >> 16)[..., None], v, saturate)
    return np.concatenate([blend(v, 255 - v, invert), x[..., 3:]], -1)


def occurrences(text, needle):
    at = -1
    while 0 <= (at := text.find(needle, at + 1)) < len(text):
        yield at


@op
def substring_search(x, needle):
    y = np.zeros(x.size, bool)
    y[list(occurrences(x.tobytes(), needle.tobytes()))] = True
    return y


@op
def multi_search(x, patterns, lengths):
    y, text = np.full(x.size, -1), x.tobytes()
    for p, length in reversed(list(enumerate(lengths.tolist()))):
        if 1 <= length <= patterns.shape[1]:
            y[[at + length - 1 for at in occurrences(text, patterns[p, :length].tobytes())]] = p
    return y


@op
def dfa_scan(x, transitions, accept):
    table, accept, state, y = transitions.tolist(), accept.tolist(), 0, []
    for byte in x.tobytes():
        state = table[state][byte] if state < len(table) else 0
        y.append(accept[state] if state < len(table) else 0)
    return np.array(y)


@op
def bracket_match(x, open=40, close=41):
    y, unpaired = [-1] * x.size, []
    for at, byte in enumerate(x.tobytes()):
        if byte == open:
            unpaired.append(at)
        elif byte == close and unpaired:
            y[at] = unpaired.pop()
            y[y[at]] = at
    return np.array(y)
