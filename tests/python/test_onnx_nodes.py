"""A sample of ONNX's backend suite. `./dev test models` runs all of it."""

import vyre.onnx
from onnx_suite import judge, node_tests


def test_each_operator_passes_a_node_test(daemon):
    sample = {}
    for test in reversed(node_tests()):
        if len(nodes := test.model.graph.node) == 1 and vyre.onnx.is_compatible(test.model):
            sample[nodes[0].op_type] = test
    tested = {
        test.model.graph.node[0].op_type for test in node_tests() if len(test.model.graph.node) == 1
    }
    assert sample.keys() >= tested.intersection(vyre.onnx.operators())
    verdicts = judge(sample.values())
    assert verdicts.wrong == {}
    assert verdicts.refused == []
