"""Finding the programs that tests run, and ports for them."""

import os
import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

from tests.support.require import require

INSTALLED = Path(__file__).parents[2] / ".services" / "env" / "bin"


def program(name):
    """From `scripts/services install`, or else the PATH."""
    found = shutil.which(name, path=os.pathsep.join([str(INSTALLED), os.environ.get("PATH", "")]))
    require(found, f"{name} is not installed; run `scripts/services install`")
    return found


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
