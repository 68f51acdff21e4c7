"""The packages say truly what they need, what they bundle and what they can do."""

import email
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from outside import ROOT, only, refusal, run

TOOLS = ROOT / "build/venv-package/bin"
NOTICES = [sys.executable, ROOT / "deploy/notices.py"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The files of the wheel. Unpacking checks them against its record."""
    folder = tmp_path_factory.mktemp("wheel")
    run(TOOLS / "wheel", "unpack", "--dest", folder, only("dist/*.whl"))
    return next(folder.iterdir())


def control():
    return email.message_from_string(run("dpkg-deb", "--field", only("dist/*.deb")))


def stem(library):
    return re.sub(r"(-[0-9a-f]{8})?\.(so|a)\b.*", "", Path(library).name)


def libraries_in(notices):
    """Each must have the terms of a licence under its name."""
    named = set()
    for files, text in re.findall(r"(?ms)^In: (.*?)\n={80}\n(.*?)(?=^={80}\n\S|\Z)", notices):
        assert re.search("(?i)copyright", text)
        named |= set(map(stem, files.split(", ")))
    for path in re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notices):
        assert Path(path).read_text() in notices
    return named


def test_the_wheels_tag_is_true(wheel):
    tag = re.search(r"-cp310-abi3-(manylinux_\w+)\.whl", only("dist/*.whl").name)[1]
    verdict = " ".join(run(TOOLS / "auditwheel", "show", only("dist/*.whl")).split())
    assert f'is consistent with the following platform tag: "{tag}"' in verdict
    for program in [*wheel.glob("vyre/bin/*"), *wheel.glob("vyre/*.so*")]:
        outside = re.findall(rf"(\S+) => (?!{wheel})", run("ldd", program))
        assert set(map(stem, outside)) <= {
            *("libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++", "libz")
        }


def test_a_wheel_from_debian_12_runs_on_glibc_2_34():
    if "bookworm" not in Path("/etc/os-release").read_text():
        pytest.skip("the tag follows the system that builds it")
    assert "-manylinux_2_34_" in only("dist/*.whl").name


def test_the_wheel_has_its_metadata_and_notices(wheel):
    (info,) = wheel.glob("*.dist-info")
    metadata = email.message_from_bytes((info / "METADATA").read_bytes())
    assert metadata["Version"] == control()["Version"]
    assert metadata.get_payload(decode=True).strip() == (ROOT / "README.md").read_bytes().strip()
    assert "Environment :: GPU" in metadata.get_all("Classifier")
    notices = (info / "licenses" / metadata["License-File"]).read_text()
    bundled = set(map(stem, wheel.glob("vyre.libs/*")))
    assert {"libvulkan", "libuv"} <= bundled <= libraries_in(notices)
    assert {"shaderc", "glslang", "spirv-tools"} <= set(
        re.findall(r"(?m)^(\S+) \S+, from", notices)
    )


def test_the_deb_has_its_metadata_and_notices(unpacked):
    bundled = set(map(stem, unpacked.glob("usr/lib/vyre/*")))
    notices = (unpacked / "usr/share/doc/vyre/copyright").read_text()
    assert bundled <= libraries_in(notices)
    assert "libshaderc" in control()["Depends"] + notices
    assert (unpacked / "usr/share/doc/vyre/changelog.gz").exists()
    run("dpkg-deb", "--control", only("dist/*.deb"), ".")
    run("env", f"--chdir={unpacked}", "md5sum", "--check", Path("md5sums").absolute())


def test_both_packages_have_the_tensor_cores_that_the_deb_names(wheel):
    (claim,) = re.findall(r"Tensor cores: (.*)\.", control()["Description"])
    if claim == "none":
        pytest.skip("these packages have none")
    (library,) = wheel.glob("vyre.libs/libshaderc*")
    run(
        "cc", ROOT / "cmake/probe_shaderc.c", library, f"-Wl,-rpath,{library.parent}", "-o", "probe"
    )
    assert run("./probe") == claim


def test_an_old_shaderc_is_refused_and_its_static_code_has_notices(tmp_path):
    if subprocess.call(["pkg-config", "--atleast-version=2023.3", "shaderc"]) == 0:
        pytest.skip("the system's shaderc is newer than Debian 12's")
    message = refusal(ROOT / "dev", "package", VYRE_TOOLCHAIN="system", VYRE_BUILD=tmp_path)
    assert re.search("tensor cores.*\nFix: .*micromamba.*--allow-no-tensor-cores", message)
    archives = run(ROOT / "deploy/cached", tmp_path, "VYRE_BUNDLED_LIBRARIES").split()
    named = libraries_in(run(*NOTICES, *archives))
    assert {"libshaderc_combined", "libglslang", "libSPIRV-Tools"} <= named


def test_a_library_of_unknown_origin_is_refused(wheel):
    copy = shutil.copy(next(wheel.glob("vyre.libs/libuv*")), Path.cwd())
    assert "its licence is unknown\nFix: " in refusal(*NOTICES, copy)
