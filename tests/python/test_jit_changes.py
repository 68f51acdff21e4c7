"""A traced function sees a change to a Python value, however indirectly it reads that value."""

import dataclasses
import enum
import importlib
import sys
import types

import numpy as np
import pytest
from numpy import load as load_array

import vyre

# Only the function in a ufunc is out of sight, and so runs without jit.
pytestmark = [
    pytest.mark.usefixtures("daemon"),
    pytest.mark.filterwarnings("error", "ignore:.*whose variables cannot be seen"),
]


class Layer:
    def __init__(self):
        self.t = 0


# Each gives a function that returns 1, and one after which it returns 2.


def an_attribute_that_hides_an_inherited_one():
    base = type("Base", (), {"scale": 1})
    x = type("Derived", (base,), {})()
    return lambda: x.scale, lambda: setattr(type(x), "scale", 2)


def a_new_attribute_of_a_module():
    config = types.ModuleType("config")
    return lambda: getattr(config, "scale", 1), lambda: setattr(config, "scale", 2)


def another_class():
    x = type("Old", (), {"scale": 1})()
    return lambda: x.scale, lambda: setattr(x, "__class__", type("New", (), {"scale": 2}))


def reloaded_code():
    def one():
        return 1

    return one, lambda: setattr(one, "__code__", (lambda: 2).__code__)


def other_defaults():
    def scale(n=1):
        return n

    return scale, lambda: setattr(scale, "__defaults__", (2,))


def a_method_of_an_enum():
    config = {"scale": 1}

    class Mode(enum.IntEnum):
        A = 1

        def scale(self):
            return config["scale"]

    mode = Mode.A
    return lambda: mode.scale(), lambda: config.update(scale=2)


def a_function_in_numpy():
    config = {"scale": 1}
    scale = np.vectorize(lambda _: config["scale"])
    return lambda: int(scale(0)), lambda: config.update(scale=2)


def a_function_in_a_ufunc():
    config = {"scale": 1}
    scale = np.frompyfunc(lambda _: config["scale"], 1, 1)
    return lambda: scale(0), lambda: config.update(scale=2)


def a_field_in_a_pattern():
    kind = dataclasses.make_dataclass("Config", ["scale"])
    config = kind(1)

    def scale():
        match config:
            case kind(n):
                return n

    return scale, lambda: setattr(config, "scale", 2)


def a_field_in_a_format():
    layer, text = Layer(), "{0.t}"
    return lambda: int(text.format(layer)) + 1, lambda: setattr(layer, "t", 1)


def a_field_in_a_comparison():
    a, b = types.SimpleNamespace(n=0), types.SimpleNamespace(n=0)
    return lambda: 1 if a == b else 2, lambda: setattr(a, "n", 1)


def an_item_of_a_frozenset():
    layers = frozenset([layer := Layer()])
    return lambda: next(iter(layers)).t + 1, lambda: setattr(layer, "t", 1)


def an_equal_key_of_another_type():
    table = {1: 0}
    return lambda: 1 + isinstance(min(table), float), lambda: table.update({1.0: table.pop(1)})


def an_array_that_was_read_only():
    table = np.ones(1, int)
    table.setflags(write=False)
    return lambda: int(table[0]), lambda: table.setflags(write=True) or table.fill(2)


def a_member_of_an_enum():
    tasks = enum.Enum("Task", ["A"])
    tasks.A.weight = 1
    return lambda: sum(task.weight for task in tasks), lambda: setattr(tasks.A, "weight", 2)


def an_attribute_that_comes_as_another_goes():
    x = type("Derived", (Layer,), {"n": 1})()
    return lambda: x.n, lambda: delattr(x, "t") or setattr(x, "n", 2)


def the_same_in_a_class():
    x = type("Derived", (type("Base", (), {"n": 1}),), {"t": 0})
    return lambda: x.n, lambda: delattr(x, "t") or setattr(x, "n", 2)


def a_setting_with_a_computed_name():
    class Config:
        class Train:
            betas = (1, 0)

    def scale(split="train"):
        return getattr(getattr(Config, split.title()), "beta" + "s"[: len(split)])[0]

    return scale, lambda: setattr(Config.Train, "betas", (2, 0))


def an_attribute_of_a_metaclass():
    kind = type("Meta", (type,), {"scale": 1})("Config", (), {})
    return lambda: kind.scale, lambda: setattr(type(kind), "scale", 2)


@pytest.mark.parametrize(
    "make",
    [
        an_attribute_that_hides_an_inherited_one,
        a_new_attribute_of_a_module,
        another_class,
        reloaded_code,
        other_defaults,
        a_method_of_an_enum,
        a_function_in_numpy,
        a_function_in_a_ufunc,
        a_field_in_a_pattern,
        a_field_in_a_format,
        a_field_in_a_comparison,
        an_item_of_a_frozenset,
        an_equal_key_of_another_type,
        an_array_that_was_read_only,
        a_member_of_an_enum,
        an_attribute_that_comes_as_another_goes,
        the_same_in_a_class,
        a_setting_with_a_computed_name,
        an_attribute_of_a_metaclass,
    ],
)
def test_a_change_is_seen_wherever_it_is(make):
    scale, change = make()
    f, x = vyre.jit(lambda x: x * scale()), vyre.array([1.0, 2.0])
    assert [f(x).tolist() for _ in range(8)] == [[1, 2]] * 8
    change()
    assert f(x).tolist() == [2, 4]


@pytest.mark.parametrize("collect", [dict.fromkeys, frozenset])
def test_a_change_is_seen_in_the_keys_of_an_argument(collect):
    f = vyre.jit(lambda x, layers: x + sum(layer.t for layer in layers))
    x, layers = vyre.zeros(()), collect([layer := Layer()])
    for layer.t in (1, 2):
        assert [f(x, layers).item() for _ in range(3)] == [layer.t] * 3


@pytest.mark.parametrize(
    ("statement", "scale"),
    [
        ("from .config import scale", "scale"),
        ("from . import config", "config.scale"),
        ("import imported.config", "imported.config.scale"),
    ],
)
def test_a_change_is_seen_in_a_module_that_it_imports(statement, scale, tmp_path, monkeypatch):
    (package := tmp_path / "imported").mkdir()
    (package / "config.py").write_text("scale = 1")
    (package / "__init__.py").write_text(f"def f(x):\n {statement}\n return x * {scale}")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("imported", "imported.config"):
        sys.modules.pop(name, None)
    f, x = vyre.jit(importlib.import_module("imported").f), vyre.ones(())
    assert [f(x).item() for _ in range(8)] == [1] * 8
    sys.modules["imported.config"].scale = 2
    assert f(x).item() == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda: vyre.load_safetensors("w.safetensors")["w"],
        lambda: vyre.load_safetensors("w.safetensors", share="shared")["w"],
        lambda: vyre.attach("published")["w"],
        lambda: load_array("w.npy"),
        lambda: importlib.import_module("weights").w,
    ],
    ids=["file", "shared file", "publication", "NumPy's file", "module"],
)
def test_what_it_loads_is_loaded_in_each_call(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    f, x = vyre.jit(lambda x: x * read()), vyre.ones(1)
    with pytest.warns(RuntimeWarning, match="runs without vyre.jit"):
        for n in range(6):
            w = np.full(1, n, np.float32)
            vyre.save_safetensors("w.safetensors", {"w": w})
            vyre.publish("published", {"w": w}, replace=True)
            np.save("w.npy", w)
            monkeypatch.setitem(sys.modules, "weights", types.SimpleNamespace(w=w))
            assert f(x).item() == n
