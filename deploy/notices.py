"""notices.py LIBRARY...: prints the notices that a package must carry to bundle these libraries.

Each library belongs to a conda package or a Debian one, and its notices are that package's own.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")


@dataclass(frozen=True)
class Source:
    """A project's release, and the files that hold its notices."""

    name: str
    version: str
    origin: str
    notices: tuple[Path, ...]


def from_conda(library: Path) -> list[Source]:
    prefix = library.parents[1]
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if str(library.relative_to(prefix)) in package["files"]:
            # The licences are not installed. They stay in conda's cache.
            folder = Path(package["extracted_package_dir"], "info/licenses")
            notices = tuple(sorted(filter(Path.is_file, folder.rglob("*"))))
            if not notices:
                fix = f"Delete {prefix}, so that its packages are fetched again."
                sys.exit(f"notices: {folder} has no licence for {library}\nFix: {fix}")
            return [Source(package["name"], package["version"], "the conda package", notices)]
    return []


def dpkg_query(*arguments: str) -> str:
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def debian_source(package: str) -> Source:
    fields = "${Package} ${source:Package} ${source:Version}"
    name, source, version = dpkg_query("-Wf", fields, package).split()
    notice = Path("/usr/share/doc", name, "copyright")
    return Source(source, version, "the distribution's source package", (notice,))


def from_debian(library: Path) -> list[Source]:
    """The library's own source, and those of what was linked into it statically."""
    # dpkg knows some of the files in /usr/lib as being in /lib.
    owners = dpkg_query("--search", str(library), str(library).removeprefix("/usr"))
    if not owners:
        return []
    package = owners.partition(": ")[0]
    sources = [debian_source(package)]
    listing = dpkg_query("-Wf", "${source:Package} ${binary:Package}\n")
    built_from = dict(map(str.split, listing.splitlines()))
    inside = dpkg_query("-Wf", "${Built-Using}, ${Static-Built-Using}", package)
    for source, version in re.findall(r"(\S+) \(= (\S+)\)", inside):
        if source not in built_from:
            fix = f"Install a package that was built from {source}."
            sys.exit(f"notices: {library} has {source} inside, whose notice is absent\nFix: {fix}")
        sources.append(replace(debian_source(built_from[source]), version=version))
    return sources


def section(title: str, *texts: str) -> str:
    return "\n".join(["=" * 80, title, "=" * 80, "", *texts])


def describe(libraries: list[Path]) -> str:
    users: dict[str, list[str]] = {}
    sources: dict[str, Source] = {}
    for library in sorted({library.resolve() for library in libraries}):
        found = from_conda(library) or from_debian(library)
        if not found:
            fix = "Build with the distribution's libraries, or with conda-forge's."
            sys.exit(f"notices: no package owns {library}, so its licence is unknown\nFix: {fix}")
        for source in found:
            sources[source.name] = source
            users.setdefault(source.name, []).append(library.name)

    parts = [
        section(
            f"{name} {source.version}, from {source.origin} of that name\n"
            f"In: {', '.join(users[name])}",
            *(notice.read_text() for notice in source.notices),
        )
        for name, source in sorted(sources.items())
    ]
    # Debian's notices cite the long licences by a path that other systems lack.
    cited = re.findall(rf"{COMMON_LICENCES}/[\w.-]*\w", "".join(parts))
    parts += [section(path, Path(path).read_text()) for path in sorted(set(cited))]
    if not parts:
        return "This package of vyre bundles no code of other projects.\n"
    return "\n".join(["This package of vyre bundles the code of these other projects.\n", *parts])


if __name__ == "__main__":
    try:
        sys.stdout.write(describe(list(map(Path, sys.argv[1:]))))
    except FileNotFoundError as error:
        sys.exit(f"notices: {error.filename} is missing\nFix: Reinstall the package that has it.")
