"""Every node test of ONNX's backend suite passes or is refused."""

from onnx_suite import judge, node_tests


def test_no_node_test_is_wrong(daemon):
    passed, refused, wrong, apart = judge(node_tests())
    print(f"{len(passed)} pass, {len(refused)} are refused, {len(wrong)} are wrong")
    print(f"{len(apart)} are right by checks of their own")
    assert wrong == {}
    assert len(passed) >= 1700
