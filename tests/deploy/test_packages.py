"""The .deb runs a job, and so does a C program, in each way of building against vyre."""

import re
from pathlib import Path

import pytest
from outside import ROOT, run

FIRST_JOB = re.search(r"```c\n(.*?)```", (ROOT / "docs/client.md").read_text(), re.S)[1]
RESULT = "10 20 30 40\n"
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user C)
{}
add_executable(job job.c)
target_link_libraries(job PRIVATE vyre::client)
"""


def build_project(finding_vyre, *options):
    Path("job.c").write_text(FIRST_JOB)
    Path("CMakeLists.txt").write_text(PROJECT.format(finding_vyre))
    run("cmake", "-G", "Ninja", "-B", "build", *options)
    run("cmake", "--build", "build")


def test_the_deb_runs_a_job(unpacked):
    programs = unpacked / "usr/bin"
    job = ["vyre-client", "run", "add", "a=[1]", "b=[2]"]
    assert "[3.0]" in run(ROOT / "tests/support/with-daemon", programs, "--", *job)
    for library in re.findall(r"=> (/\S+)", run("ldd", programs / "vyred")):
        assert library.startswith(("/lib", "/usr/lib", str(unpacked)))


@pytest.mark.parametrize("linking", [[], ["--static"]])
def test_pkg_config(daemon, unpacked, linking):
    Path("job.c").write_text(FIRST_JOB)
    folder = unpacked / "usr/lib"
    query = ["pkg-config", "--cflags", "--libs", *linking, "vyre-client"]
    flags = run(*query, PKG_CONFIG_PATH=folder / "pkgconfig").split()
    run("cc", "-Wall", "-Werror", "job.c", *flags, *linking, "-o", "job")
    assert run("./job", LD_LIBRARY_PATH=folder) == RESULT


def test_find_package(daemon, unpacked):
    build_project("find_package(vyre 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={unpacked}/usr")
    assert run("build/job") == RESULT


def test_a_project_fetches_it_and_needs_no_vulkan(daemon, repository):
    build_project(
        "include(FetchContent)\n"
        f"FetchContent_Declare(vyre GIT_REPOSITORY file://{repository} GIT_TAG main)\n"
        "FetchContent_MakeAvailable(vyre)"
    )
    assert run("build/job") == RESULT
    assert not re.search(
        r"(?im)^\w*(vulkan|shaderc|jansson)", Path("build/CMakeCache.txt").read_text()
    )


def test_the_libraries_export_the_public_api_and_nothing_else(unpacked):
    declared = {"client": set(), "files": set()}
    for header in unpacked.glob("usr/include/vyre/*.h"):
        text = run("cc", "-E", "-P", f"-I{header.parents[1]}", header)
        names = set(re.findall(r'visibility\("default"\)\)\)[^;(]*?(\w+)\s*[(\[;]', text))
        declared["files" if header.stem == "files" else "client"] |= names
    declared["files"] -= declared["client"]
    for name, wanted in declared.items():
        library = unpacked / f"usr/lib/libvyre-{name}.so"
        assert f"[libvyre-{name}.so.0]" in run("readelf", "--dynamic", library)
        assert set(run("nm", "-D", "--defined-only", "-j", library).split()) == wanted
