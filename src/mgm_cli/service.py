"""Running one service in this process. As a program, it is a child of the local stack.

A child writes one line of JSON to its standard output: null once it serves, or why it cannot. It exits when
its standard input closes, so it never outlives its parent.
"""

import asyncio
import importlib
import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping

from mgm_cli import options
from mgm_omni.errors import OmniError, SetupError


def run_service(role: str, environment: Mapping[str, str], on_ready: Callable[[], None] = lambda: None) -> None:
    settings = options.read(options.ROLES[role], environment)
    logging.basicConfig(level=settings.log_level.upper(), format=f"%(asctime)s {role} %(levelname)s %(message)s")
    for name in ("httpx", "httpx2", "httpcore", "httpcore2"):  # they log every URL
        logging.getLogger(name).setLevel(logging.WARNING)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")

    async def serve() -> None:
        from mgm_omni.rpc import until_stopped

        async with importlib.import_module(f"mgm_{role}.service").serving(settings):
            on_ready()
            await until_stopped()

    try:
        asyncio.run(serve())
    except ModuleNotFoundError as error:
        raise SetupError(f"The {role} needs {error.name}. Install mgm-omni[{role}], or mgm-omni[lite].") from None
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise SetupError(
            f"The {role} does not fit in the GPU's memory. Lower --kv-rows, take a smaller model, or give the "
            "services different GPUs with --device."
        ) from None


def _run_as_child(role: str) -> None:
    parent = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def report(problem: str | None = None) -> None:
        print(json.dumps(problem), file=parent, flush=True)

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        run_service(role, os.environ, report)
    except OmniError as error:
        report(str(error))


if __name__ == "__main__":
    _run_as_child(sys.argv[1])
