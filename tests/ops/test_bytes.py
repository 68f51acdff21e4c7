"""The ops over bytes at the edges of their blocks, on long inputs, and on malformed ones."""

import base64
import itertools

import numpy as np
import pytest
import reference
from runners import assert_close, in_interpreter, on_daemon

import vyre

HASHES = ("crc32", "adler32", "fnv1a32", "fnv1a64", "blake3", "sha256")
LONG = 300_007


@pytest.fixture
def random():
    return np.random.default_rng(0)


def text(data):
    return np.frombuffer(data, "u1")


def noise(random, *shape):
    return random.integers(0, 256, shape, "u1")


def check(run, name, **call):
    wanted = reference.OPS[name](**call)
    wanted = wanted if isinstance(wanted, tuple) else [wanted]
    sizes = {key: getattr(x, "shape", x) for key, x in call.items()}
    for (key, got), want in zip(run(name, call).items(), wanted, strict=True):
        assert_close(got, want, 0, 0, f"{key} of {name} with {sizes}")


@pytest.mark.parametrize("name", HASHES)
def test_hashes_around_the_ends_of_blocks(name, random):
    for length in (0, 3, 16, 17, 55, 56, 64, 119, 120, 1024, 1025, 2048, 3073):
        for rows in ((), (3,)):
            check(in_interpreter, name, x=noise(random, *rows, length))
    check(in_interpreter, name, x=noise(random, 0, 5))


@pytest.mark.parametrize("name", HASHES)
def test_a_hash_of_more_blocks_than_a_thread_may_loop_over(name, random, daemon):
    check(on_daemon, name, x=noise(random, 2**22 + 4099))


@pytest.mark.parametrize("name", ["crc32", "adler32", "blake3"])
def test_hashes_of_many_rows_and_of_long_ones(name, random, daemon):
    for shape in ((301, 5 * 1024 + 1), (3, 129 * 1024 + 1)):
        check(on_daemon, name, x=noise(random, *shape))


def test_blake3_with_three_rounds_of_merging(random, daemon):
    check(on_daemon, "blake3", x=noise(random, 2**24 + 1))


def test_adler32_of_the_largest_bytes(daemon):
    check(on_daemon, "adler32", x=np.full(2**22 + 4099, 255, "u1"))


def test_line_ends_of_every_kind(random, daemon):
    check(on_daemon, "line_index", x=random.choice(text(b"\r\nab\x0b\x85"), LONG))


def test_utf8_at_every_boundary(daemon):
    edges = bytes.fromhex("00 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f4 f5 f8 ff")
    sequences = b"".join(bytes(s) + b"a" for s in itertools.product(edges, edges, edges, b"a\x80"))
    pairs = b"".join(bytes((p, q, 0x80, 0xBF, 0xF0)) for p in range(256) for q in range(256))
    check(on_daemon, "utf8_validate", x=text(sequences + pairs))


def test_utf8_that_is_cut_at_either_end():
    whole = "\U0001f600é€".encode() * 3
    for start, stop in itertools.product(range(4), range(13, 22)):
        check(in_interpreter, "utf8_validate", x=text(whole[start:stop]))


@pytest.mark.parametrize(
    ("name", "encode"), [("base64_decode", base64.b64encode), ("hex_decode", base64.b16encode)]
)
def test_long_encoded_text_and_one_stray_byte_in_it(name, encode, random, daemon):
    for length in range(LONG, LONG + 3):
        x = text(encode(noise(random, length).tobytes())).copy()
        check(on_daemon, name, x=x)
        x[random.integers(x.size)] = ord("\n")
        check(on_daemon, name, x=x)


@pytest.mark.parametrize("name", ["base64_decode", "hex_decode"])
def test_every_byte_as_a_digit(name):
    for byte in range(256):
        check(in_interpreter, name, x=np.roll(text(bytes([byte]) + b"a0F"), byte // 3))


def test_base64_padding():
    for end in map(bytes, itertools.product(b"/=", repeat=4)):
        for before in (b"", b"QUJD" * 3, b"QUJD" * 4, b"QQ=="):
            check(in_interpreter, "base64_decode", x=text(before + end))


def test_runs_that_are_long_empty_negative_or_huge(random, daemon):
    lengths = random.integers(-1, 3, 100_003)
    lengths[[7, -9, -8]] = 100_000, 2**63 - 1, 2**63 - 1
    check(on_daemon, "rle_decode", values=noise(random, lengths.size), lengths=lengths, size=LONG)


def test_a_large_image(random, daemon):
    x, other = noise(random, 2, 250, 334, 4)
    check(on_daemon, "gaussian_blur", x=x, radius=9, sigma=2.5)
    check(on_daemon, "alpha_over", fg=x, bg=other)
    check(on_daemon, "downsample_2x", x=x)
    check(on_daemon, "upsample_2x", x=x)
    check(on_daemon, "color_filter", x=x, brightness=0.9, contrast=1.2, saturate=100, invert=0.1)


def test_needles_of_every_length(random):
    x = np.concatenate([random.choice(text(b"\0\x80"), 50), np.zeros(40, "u1")])
    for size in range(36):
        check(in_interpreter, "substring_search", x=x, needle=x[11 : 11 + size])
        check(in_interpreter, "substring_search", x=x, needle=np.zeros(size, "u1"))
    for size in (90, 91, 200):
        check(in_interpreter, "substring_search", x=x, needle=np.resize(x, size))


def test_short_and_long_needles_in_a_long_text(random, daemon):
    x = random.choice(text(b"ab"), LONG)
    for size in (5, 100_001):
        check(on_daemon, "substring_search", x=x, needle=x[-size:])


def test_many_patterns_and_lengths_out_of_range(random, daemon):
    x, patterns = random.choice(text(b"\0abcd"), LONG), random.choice(text(b"\0abcd"), (300, 9))
    lengths = random.integers(3, 10, 300)
    lengths[:4] = 0, -1, 10, 2**32 + 1
    check(on_daemon, "multi_search", x=x, patterns=patterns, lengths=lengths)


def test_patterns_that_need_long_keys(random, daemon):
    x, patterns = noise(random, 5000), noise(random, 5, 2**20)
    patterns[:, :40] = x[100:300].reshape(5, 40)
    check(on_daemon, "multi_search", x=x, patterns=patterns, lengths=np.arange(1, 41, 8))


@pytest.mark.parametrize("kind", ["forgets", "never forgets", "leaves its states", "large"])
def test_an_automaton_over_a_long_text(kind, random, daemon):
    states = 700 if kind == "large" else 5
    table = random.integers(0, states, (states, 256), "u4")
    if kind == "never forgets":
        table = (table[:1] + np.arange(states, dtype="u4")[:, None]) % states
    if kind == "leaves its states":
        table[:, :30] = [states, 2**24, 2**32 - 1] * 10
    accept = random.integers(1, 2**32, states, "u4")
    check(on_daemon, "dfa_scan", x=noise(random, 4 * LONG), transitions=table, accept=accept)


def test_brackets_that_wander_or_nest_deeply(random, daemon):
    check(on_daemon, "bracket_match", x=random.choice(text(b"()a"), LONG))
    check(
        on_daemon, "bracket_match", x=text(b")" + b"(" * (LONG // 2 + 1) + b")" * (LONG // 2 - 1))
    )


def test_brackets_around_the_sizes_of_the_tree():
    for length in (2, 8, 9, 16, 64, 65, 512, 513):
        check(in_interpreter, "bracket_match", x=text(b"(" + b"a" * (length - 2) + b")"))
        check(in_interpreter, "bracket_match", x=text(b"a" + b"\0" * (length - 1)), open=0)


IMAGE = np.zeros((2, 3, 4), "u1")


@pytest.mark.parametrize(
    ("name", "call", "error"),
    [
        ("crc32", {"x": np.zeros(3, "u4")}, "E_TYPE"),
        ("base64_decode", {"x": text(b"QUJD\n")}, "E_SHAPE"),
        ("hex_decode", {"x": text(b"abc")}, "E_SHAPE"),
        ("rle_decode", {"values": text(b"a"), "lengths": np.ones(1, "i4"), "size": -1}, "size"),
        ("gaussian_blur", {"x": IMAGE, "radius": -1, "sigma": 1}, "radius"),
        ("gaussian_blur", {"x": IMAGE, "radius": 4097, "sigma": 1}, "radius"),
        ("gaussian_blur", {"x": IMAGE, "radius": 1, "sigma": 0}, "sigma is 0"),
        ("downsample_2x", {"x": IMAGE}, "E_SHAPE"),
        ("upsample_2x", {"x": IMAGE[..., :3]}, "E_SHAPE"),
        ("color_filter", {"x": IMAGE, "contrast": 101}, "contrast is 101"),
        ("color_filter", {"x": IMAGE, "invert": -0.5}, "invert is -0.5"),
        ("bracket_match", {"x": text(b"()"), "open": 256}, "open"),
        ("bracket_match", {"x": text(b"()"), "open": 41}, "both 41"),
    ],
)
def test_a_refusal(name, call, error):
    with pytest.raises(vyre.Error, match=error):
        in_interpreter(name, call)
