"""Prints this node's daemons as custom resources, for `ray start --resources=...`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import vyre

SYSTEM_SOCKETS = Path("/run/vyre")


def resources(sockets: list[Path], places: int) -> dict[str, int]:
    """Each is named after its socket, so that an actor that holds it knows where to connect."""
    for socket in sockets:
        vyre.connect(socket)  # Better to fail now than in each actor.
    return {f"vyre:{socket.absolute()}": places for socket in sockets}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sockets", nargs="*", type=Path, help=f"default: all in {SYSTEM_SOCKETS}")
    parser.add_argument("--places", type=int, default=4, help="actors for each daemon (default: 4)")
    options = parser.parse_args()
    if options.places < 1:
        parser.error("--places must be 1 or more")
    sockets = options.sockets or sorted(SYSTEM_SOCKETS.glob("*.sock"))
    if not sockets:
        cause = f"there is no socket in {SYSTEM_SOCKETS}"
        raise vyre.Error("E_NO_DAEMON", cause, "Run `systemctl start vyred.socket`, or name one.")
    print(json.dumps(resources(sockets, options.places)))


if __name__ == "__main__":
    try:
        main()
    except vyre.Error as error:
        sys.exit(str(error))
