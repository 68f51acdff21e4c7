"""Recurrent, Fourier, sampling, quantised and fused operators, in seeded random settings.

They agree with onnxruntime or, where that departs from ONNX's definition, with ONNX's reference.
$VYRE_TEST_CASES is how many cases of each kind run: the first on the daemon, and the rest in the
interpreter.
"""

import collections
import os

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import vyre.onnx
from onnx_cases import Case, Random, model_of
from test_onnx_random import in_interpreter, in_onnxruntime, same

CASES = int(os.environ.get("VYRE_TEST_CASES", "25"))
OPSET = 21
# With the number of their parameters.
ACTIVATIONS = {
    "Relu": 0, "Tanh": 0, "Sigmoid": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1,
    "ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2,
}  # fmt: skip


def recurrent(r):
    operator, gates, roles = r.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = r.pick("forward", "reverse", "bidirectional")
    count, steps = 1 + (direction == "bidirectional"), r.pick(1, 3, 8, 9, 16, 21)
    batch, width, hidden = r.ints(1, 6, 3)
    attributes = {"hidden_size": hidden, "direction": direction} | r.pick({}, {"clip": 0.7})
    if r.pick(0, 1):
        names = [r.pick(*ACTIVATIONS) for _ in range(roles * count)]
        if operator == "RNN":  # There onnxruntime gives each direction an alpha, used or not.
            names = [
                names[0],
                r.pick(*(n for n in ACTIVATIONS if ACTIVATIONS[n] <= ACTIVATIONS[names[0]])),
            ][:count]
        alphas, betas = ([r.pick(0.2, 0.4) for n in names if ACTIVATIONS[n] > i] for i in (0, 1))
        attributes |= {"activations": names, "clip": 0.9}
        attributes |= {"activation_alpha": alphas or None, "activation_beta": betas or None}
    optional = [
        r.array(count, 2 * gates * hidden),
        np.array(r.ints(0, steps, batch), "i4"),
        r.array(count, batch, hidden),
    ]
    if operator == "LSTM":
        optional += [r.array(count, batch, hidden), r.array(count, 3 * hidden) / 4]
        attributes |= r.some(input_forget=r.pick(0, 1))
    if operator == "GRU":
        attributes |= r.some(linear_before_reset=r.pick(0, 1))
    weights = [r.array(count, gates * hidden, n) / 4 for n in (width, hidden)]
    inputs = [r.array(steps, batch, width), *weights, *(r.pick(x, x, None) for x in optional)]
    return Case(operator, inputs, attributes, 3 if operator == "LSTM" else 2)


def dft(r):
    inverse, onesided = r.pick(0, 1), r.pick(0, 1)
    parts, shape = 1 + inverse if onesided else r.pick(1, 2), r.ints(1, 3, r.pick(2, 3))
    axis = r.pick(*range(len(shape)))
    shape[axis] = points = r.pick(2, 3, 5, 16, 17, 20, 64, 100, 513)
    length = r.pick(None, np.array(r.pick(points, points + 3, points // 2, 2 * points - 1)))
    inputs = [r.array(*shape, parts) / 20, length, np.array(r.pick(axis, axis - len(shape) - 1))]
    return Case("DFT", inputs, {"inverse": inverse, "onesided": onesided})


def stft(r):
    length, onesided = r.pick(1, 7, 16, 20, 32), r.pick(0, 1)
    signal = r.array(r.pick(1, 2), length + r.pick(0, 5, 40), 1 if onesided else r.pick(1, 2))
    window, given = r.pick(
        (None, np.array(length)), (r.array(length), r.pick(None, np.array(length)))
    )
    return Case("STFT", [signal, np.array(r.pick(1, 5, 16)), window, given], {"onesided": onesided})


def mel_matrix(r):
    rate = r.pick(8000, 16000, 22050)
    edges = r.pick(0, 20, 300), rate * r.pick(0.2, 0.45, 0.5)
    counts = r.pick(1, 8, 40), r.pick(16, 101, 400), rate
    return Case(
        "MelWeightMatrix", [*map(np.array, counts), *(np.array(x, "f4") for x in edges)], {}
    )


def grid_sample(r):
    rank, (batch, channels) = r.pick(2, 2, 3), r.ints(1, 2, 2)
    attributes = r.some(
        mode=r.pick("linear", "nearest", "cubic" if rank == 2 else "linear"),
        padding_mode=r.pick("zeros", "border", "reflection"),
        align_corners=r.pick(0, 1),
    )
    grid = r.array(batch, *r.ints(1, 4, rank), rank) * r.pick(0.5, 2)
    return Case("GridSample", [r.array(batch, channels, *r.ints(2, 6, rank)), grid], attributes)


def roi_align(r):
    batch, count, (height, width) = r.pick(1, 2), r.pick(1, 5), r.ints(1, 9, 2)
    corners = r.array(count, 2) * 3 + 2
    boxes = np.concatenate([corners, corners + abs(r.array(count, 2)) * 6], 1)
    attributes = r.some(
        coordinate_transformation_mode=r.pick("half_pixel", "output_half_pixel"),
        mode=r.pick("avg", "max"),
        output_height=r.pick(2, 3),
        output_width=r.pick(2, 4),
        sampling_ratio=r.pick(0, 1, 2),
        spatial_scale=r.pick(0.25, 1.5),
    )
    images = np.array(r.ints(0, batch - 1, count))
    return Case("RoiAlign", [r.array(batch, 2, height, width), boxes, images], attributes)


def deformable_convolution(r):
    batch, group, offset_group = r.ints(1, 2, 3)
    kernel, lengths, strides = r.ints(1, 3, 2), r.ints(3, 6, 2), r.ints(1, 2, 2)
    pads, taps = r.ints(0, 1, 4), offset_group * kernel[0] * kernel[1]
    stops = [(lengths[i] + sum(pads[i::2]) - kernel[i]) // strides[i] + 1 for i in (0, 1)]
    inputs = [r.array(batch, 4, *lengths), r.array(2 * group, 4 // group, *kernel)]
    inputs += [r.array(batch, 2 * taps, *stops), r.array(2 * group), r.array(batch, taps, *stops)]
    attributes = {"group": group, "offset_group": offset_group, "pads": pads, "strides": strides}
    return Case("DeformConv", inputs[: r.pick(3, 4, 5)], attributes)


def windows(r):
    rank = r.pick(1, 2, 3)
    kernel, strides, dilations = r.ints(2, 3, rank), r.ints(1, 2, rank), r.ints(1, 2, rank)
    lengths, pads = r.ints(5, 7, rank), r.ints(0, 1, 2 * rank)
    attributes = {"strides": strides, "dilations": dilations, "pads": pads}
    if r.pick(0, 1):
        attributes |= r.some(p=r.pick(1, 3), ceil_mode=r.pick(0, 1)) | {"kernel_shape": kernel}
        return Case("LpPool", [r.array(2, 2, *lengths)], attributes)
    room = (
        np.add(lengths, pads[:rank]) + pads[rank:] - np.multiply(dilations, np.subtract(kernel, 1))
    )
    x = r.array(2, 2 * np.prod(kernel), np.prod((room - 1) // strides + 1))
    return Case("Col2Im", [x, np.array(lengths), np.array(kernel)], attributes)


def batch_statistics(r):
    shape = r.ints(2, 4, r.pick(2, 3, 4))
    inputs = [r.array(*shape) + 3, *(abs(r.array(shape[1])) for _ in range(4))]
    attributes = {"training_mode": 1} | r.some(momentum=0.7, epsilon=0.01)
    return Case("BatchNormalization", inputs, attributes, 3)


def scatter(r):
    x, count = r.array(4, 3), r.pick(1, 7)
    reduction = {"reduction": r.pick("mul", "max", "min")}
    if r.pick(0, 1):
        return Case(
            "ScatterND", [x, np.array(r.ints(-4, 3, count))[:, None], r.array(count, 3)], reduction
        )
    indices = np.reshape(r.ints(-3, 2, 2 * count), (2, count))
    return Case("ScatterElements", [x, indices, r.array(2, count)], reduction | {"axis": 1})


def matmul_n_bits(r):
    bits, block, depth, width = (
        r.pick(2, 4, 4, 4, 8),
        r.pick(16, 32),
        r.pick(16, 40, 96),
        r.pick(1, 5, 8),
    )
    groups = -(-depth // block)
    zeros = [None, r.array(width, -(-groups * bits // 8), dtype="u1")]
    zeros += [r.array(width, groups)] * (bits == 4)
    inputs = [
        r.array(*r.pick([1], [3], [2, 5]), depth),
        r.array(width, groups, block * bits // 8, dtype="u1"),
        r.array(width, groups) / 2**bits,
        r.pick(*zeros),
        None,
        r.pick(None, r.array(width)),
    ]
    attributes = {"K": depth, "N": width, "bits": bits, "block_size": block}
    return Case("com.microsoft.MatMulNBits", inputs, attributes)


def dequantize(r):
    shape, dtype = r.ints(1, 21, r.pick(1, 2, 3)), r.pick(ml_dtypes.int4, ml_dtypes.uint4)
    axis, block = r.pick(*range(len(shape))), r.pick(2, 5, 16)
    blocks = [-(-n // block) if i == axis else n for i, n in enumerate(shape)]
    scales, attributes = r.pick(
        ([], {}), ([shape[axis]], {"axis": axis}), (blocks, {"axis": axis, "block_size": block})
    )
    if attributes and np.prod(scales) == 1:
        scales, attributes = [], {}
    q, zero = (r.array(*each, dtype="u1").astype(dtype) for each in (shape, scales))
    return Case("DequantizeLinear", [q, r.array(*scales), r.pick(None, zero)], attributes)


def gather_blocks(r):
    rows, width = r.pick(3, 20), r.pick(32, 48, 80)
    dtype, bits = r.pick((ml_dtypes.int4, 4), (ml_dtypes.uint4, 4), ("u1", 4), ("u1", 8))
    each, groups = 8 // bits if dtype == "u1" else 1, width // 16
    q, zero = (r.array(rows, -(-n // each), dtype="u1").astype(dtype) for n in (width, groups))
    indices = np.reshape(r.ints(-rows, rows - 1, 6), (2, 3))
    inputs = [q, indices, r.array(rows, groups), r.pick(None, zero)]
    return Case("com.microsoft.GatherBlockQuantized", inputs, {"bits": bits, "block_size": 16})


def fused_rows(r):
    x, skip, (scale, shift, bias) = r.array(2, 3, 8), r.array(2, 3, 8), r.array(3, 8)
    name, inputs = r.pick(
        ("Gelu", [x]),
        ("BiasGelu", [x, bias]),
        ("FastGelu", [x, r.pick(None, bias)]),
        ("QuickGelu", [x]),
        ("SkipLayerNormalization", [x, skip, scale, shift, bias][: r.pick(3, 4, 5)]),
        ("SkipSimplifiedLayerNormalization", [x, skip, scale, bias][: r.pick(3, 4)]),
    )
    if name.startswith("Skip"):
        return Case(f"com.microsoft.{name}", inputs, r.some(epsilon=0.1), r.pick(1, 4))
    return Case(f"com.microsoft.{name}", inputs, {})


def rotary(r):
    batch, tokens, heads = r.ints(1, 3, 3)
    attributes = r.some(interleaved=r.pick(0, 1))
    attributes |= r.pick({}, {"num_heads": heads, "rotary_embedding_dim": r.pick(4, 8)})
    x = r.pick(r.array(batch, tokens, heads * 8), r.array(batch, heads, tokens, 8))
    places = r.pick(np.array([4]), np.reshape(r.ints(0, 8, batch * tokens), (batch, tokens)))
    tables = r.array(2, 9, attributes.get("rotary_embedding_dim", 8) // 2)
    return Case("com.microsoft.RotaryEmbedding", [x, places, *tables], attributes)


def grouped_attention(r):
    groups, each, tokens, past = r.pick(1, 2), r.pick(1, 3), r.pick(1, 4), r.pick(0, 5)
    batch = 1 if past and tokens > 1 else r.pick(1, 2)
    qkv = [r.array(batch, tokens, 16 * groups * n) for n in (each, 1, 1)]
    qkv = r.pick(qkv, [np.concatenate(qkv, -1), None, None])
    lengths = np.array([past, r.pick(past, past // 2)][:batch], "i4") + (tokens - 1)
    caches = r.array(2, batch, groups, past, 16)
    caches[:, -1, :, lengths[-1] + 1 :] = 0  # What follows a sequence's end is unspecified.
    inputs = [*qkv, *caches, lengths, np.array(past + tokens, "i4")]
    attributes = {"num_heads": groups * each, "kv_num_heads": groups}
    attributes |= r.some(scale=0.4, local_window_size=r.pick(-1, 1, 3))
    if r.pick(0, 1):
        inputs += list(r.array(2, 12, 8))
        attributes |= {"do_rotary": 1, "rotary_interleaved": r.pick(0, 1)}
    return Case("com.microsoft.GroupQueryAttention", inputs, attributes, 3)


def multi_head_attention(r):
    batch, heads, tokens, past = *r.ints(1, 3, 3), r.pick(0, 3)
    causal = r.pick(0, 1)
    keys = tokens if causal and tokens > 1 else r.pick(tokens, 5)
    lengths = np.array(r.ints(1, past + keys, batch), "i4")
    inputs = [
        *(r.array(batch, n, heads * 4) for n in (tokens, keys, keys)),
        r.pick(None, r.array(3 * heads * 4)),
        r.pick(None, lengths, (np.arange(past + keys) < lengths[:, None]).astype("i4")),
        r.pick(None, r.array(r.pick(1, batch), r.pick(1, heads), tokens, past + keys)),
        *(r.array(2, batch, heads, past, 4) if past else []),
    ]
    attributes = {"num_heads": heads, "unidirectional": causal} | r.some(scale=0.3)
    return Case("com.microsoft.MultiHeadAttention", inputs, attributes, 3 if past else 1)


def projected_attention(r):
    batch, heads, tokens, past = *r.ints(1, 3, 3), r.pick(0, 0, 3)
    widths = [4 * heads, 4 * heads, heads * (4 if past else r.pick(2, 4))]
    lengths = np.array(r.ints(1, past + tokens, batch), "i4")
    inputs = [
        *(r.array(batch, tokens, 6), r.array(6, sum(widths)) / 2, r.array(sum(widths))),
        r.pick(None, lengths, (np.arange(past + tokens) < lengths[:, None]).astype("i4")),
        *([r.array(2, batch, heads, past, 4)] if past else []),
        *r.pick([], [] if past else [None, r.array(batch, heads, tokens, tokens)]),
    ]
    attributes = {"num_heads": heads, "unidirectional": r.pick(0, 1)} | r.some(scale=0.3)
    attributes |= {} if past else {"qkv_hidden_sizes": widths}
    return Case("com.microsoft.Attention", inputs, attributes, 2 if past else 1)


def embeddings(r):
    tokens, segments, places = (np.int32(r.ints(0, n, 6)).reshape(2, 3) for n in (8, 1, 4))
    segments, segment_table = r.pick((None, None), (segments, r.array(2, 8)))
    inputs = [tokens, segments, r.array(9, 8), r.array(5, 8), segment_table, *r.array(2, 8)]
    inputs += [r.pick(None, np.int32([[1, 1, 1], [1, 0, 0]])), r.pick(None, places)]
    attributes = r.some(epsilon=0.1)
    return Case("com.microsoft.EmbedLayerNormalization", inputs, attributes, r.pick(2, 3))


def fused_matmul(r):
    (rows, depth, width), turns = r.ints(1, 4, 3), {name: r.pick(1, -1) for name in "AB"}
    a = r.array(*r.pick([], [2]), *(rows, depth)[:: turns["A"]])
    b = r.array(*r.pick([], [2]), *(depth, width)[:: turns["B"]])
    attributes = {f"trans{name}": int(turn < 0) for name, turn in turns.items()}
    return Case("com.microsoft.FusedMatMul", [a, b], attributes | r.some(alpha=0.3))


MAKERS = [
    recurrent, dft, stft, mel_matrix, grid_sample, roi_align, deformable_convolution, windows,
    batch_statistics, scatter, matmul_n_bits, dequantize, gather_blocks, fused_rows, rotary,
    grouped_attention, multi_head_attention, projected_attention, embeddings, fused_matmul,
]  # fmt: skip


@pytest.mark.parametrize("make", MAKERS)
def test_random_nodes_agree_with_onnxruntime(daemon, make):
    seeds = collections.defaultdict(list)
    for seed in range(CASES):
        case = make(Random(OPSET, seed))
        model, inputs = model_of([case], OPSET)
        got = in_interpreter(case, OPSET) if seed else vyre.onnx.run_model(model, inputs)
        assert got is not None, seed
        if same(got, in_onnxruntime(case, OPSET)):
            seeds["as onnxruntime"].append(seed)
        else:
            is_right = same(got, ReferenceEvaluator(model).run(None, inputs))
            seeds["as defined" if is_right else "wrong"].append(seed)
    print({verdict: len(each) for verdict, each in seeds.items()})
    assert seeds["wrong"] == []
    assert len(seeds["as onnxruntime"]) > CASES / 2


def test_attention_takes_its_operands_packed_too(daemon):
    def attend(*inputs):
        return in_interpreter(
            Case("com.microsoft.MultiHeadAttention", inputs, {"num_heads": 2}), OPSET
        )

    packed = Random(OPSET, 0).array(1, 5, 2, 3, 4)
    q, k, v = (packed[:, :, :, i].reshape(1, 5, 8) for i in range(3))
    wanted = attend(q, k, v)
    assert wanted
    assert same(attend(packed), wanted)
    assert same(attend(q, packed[:, :, :, 1:]), wanted)
