"""Writes a BERT encoder with random weights as ONNX, as PyTorch exports it for opset 11."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

POSITIONS = 512
EPSILON = 1e-12


class Sizes(NamedTuple):
    """By the names of transformers' BertConfig."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int


MINILM = Sizes(30522, 384, 6, 12, 1536)
TINY = Sizes(100, 32, 1, 2, 64)


class Bert:
    """`model` is the ONNX model, and `state` its weights as transformers' BertModel takes them."""

    def __init__(self, sizes: Sizes) -> None:
        self.state: dict[str, Any] = {}
        self._sizes, self._random = sizes, np.random.default_rng(0)
        self._nodes: list[Any] = []
        self._tensors: list[Any] = []

        mask = self._op("Cast", self._op("Unsqueeze", "attention_mask", axes=[1, 2]), to=1)
        mask = self._op("Mul", self._op("Sub", 1.0, mask), float(np.finfo(np.float32).min))
        x = self._embeddings()
        for i in range(sizes.num_hidden_layers):
            x = self._layer(f"encoder.layer.{i}", x, mask)
        lengths = ["batch", "tokens"]
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, lengths)
            for name in ("input_ids", "attention_mask", "token_type_ids")
        ]
        output = helper.make_tensor_value_info(x, TensorProto.FLOAT, [*lengths, sizes.hidden_size])
        graph = helper.make_graph(self._nodes, "bert", inputs, [output], self._tensors)
        self.model: ModelProto = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 11)]
        )

    def embedding(self, tokens: Any) -> Any:
        """The direction of the tokens' mean state, by ONNX's reference evaluator."""
        ids = np.array([tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        mean = ReferenceEvaluator(self.model).run(None, inputs)[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self._tensors.append(numpy_helper.from_array(array, f"constant{len(self._tensors)}"))
        return self._tensors[-1].name

    def _op(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self._constant(x) for x in operands]
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _weight(self, name: str, *shape: int, mean: float = 0) -> Any:
        self.state[name] = self._random.standard_normal(shape, np.float32) * 0.05 + mean
        return self.state[name]

    def _length(self, x: str, axis: int) -> str:
        return self._op("Unsqueeze", self._op("Gather", self._op("Shape", x), axis), axes=[0])

    def _reshaped(self, x: str, *rest: int) -> str:
        shape = self._op("Concat", self._length(x, 0), self._length(x, 1), rest, axis=0)
        return self._op("Reshape", x, shape)

    def _linear(self, name: str, x: str, inputs: int, outputs: int) -> str:
        product = self._op("MatMul", x, self._weight(f"{name}.weight", outputs, inputs).T)
        return self._op("Add", self._weight(f"{name}.bias", outputs), product)

    def _norm(self, name: str, x: str) -> str:
        op, width = self._op, self._sizes.hidden_size
        centred = op("Sub", x, op("ReduceMean", x, axes=[-1]))
        variance = op("ReduceMean", op("Pow", centred, 2.0), axes=[-1])
        y = op("Div", centred, op("Sqrt", op("Add", variance, EPSILON)))
        y = op("Mul", y, self._weight(f"{name}.LayerNorm.weight", width, mean=1))
        return op("Add", y, self._weight(f"{name}.LayerNorm.bias", width))

    def _embeddings(self) -> str:
        def lookup(name: str, rows: int, index: str) -> str:
            table = self._weight(
                f"embeddings.{name}_embeddings.weight", rows, self._sizes.hidden_size
            )
            return self._op("Gather", table, index)

        every = np.arange(POSITIONS)[None]
        places = self._op("Slice", every, [0], self._length("input_ids", 1), [1])
        x = lookup("word", self._sizes.vocab_size, "input_ids")
        x = self._op("Add", x, lookup("token_type", 2, "token_type_ids"))
        return self._norm("embeddings", self._op("Add", x, lookup("position", POSITIONS, places)))

    def _layer(self, name: str, x: str, mask: str) -> str:
        op, (_, width, _, heads, inner) = self._op, self._sizes

        def project(role: str, *order: int) -> str:
            y = self._linear(f"{name}.attention.self.{role}", x, width, width)
            return op("Transpose", self._reshaped(y, heads, width // heads), perm=order)

        scores = op("MatMul", project("query", 0, 2, 1, 3), project("key", 0, 2, 3, 1))
        scores = op("Add", op("Div", scores, math.sqrt(width / heads)), mask)
        y = op("MatMul", op("Softmax", scores, axis=3), project("value", 0, 2, 1, 3))
        y = self._reshaped(op("Transpose", y, perm=[0, 2, 1, 3]), width)
        y = self._linear(f"{name}.attention.output.dense", y, width, width)
        x = self._norm(f"{name}.attention.output", op("Add", y, x))

        y = self._linear(f"{name}.intermediate.dense", x, width, inner)
        y = op("Mul", op("Mul", y, op("Add", op("Erf", op("Div", y, math.sqrt(2))), 1.0)), 0.5)
        y = self._linear(f"{name}.output.dense", y, inner, width)
        return self._norm(f"{name}.output", op("Add", y, x))
