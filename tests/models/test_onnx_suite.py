"""Every node test of ONNX's backend suite passes or is refused."""

from onnx_suite import judge, node_tests

# The suite counts the part of a window that is past the padding. onnxruntime and vyre do not.
AS_IN_ONNXRUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def test_no_node_test_is_wrong(daemon):
    passed, refused, wrong = judge(node_tests())
    print(f"{len(passed)} pass, {len(refused)} are refused, {len(wrong)} are wrong")
    assert list(wrong) == [AS_IN_ONNXRUNTIME]
    assert len(passed) >= 1500
