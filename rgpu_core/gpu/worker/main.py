"""Usage: python WORKER_DIRECTORY REQUEST_FILE > RESPONSE_FILE. A REQUEST_FILE of `-` is standard input."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .binding import VulkanError
from .executor import Executor
from .physical_device import describe_device, list_physical_devices
from .protocol import TIMEOUT_EXIT_STATUS, DescribeRequest, Response, decode_frames, read_frame, write_frame
from .statistics import compile_pipeline

_DEFAULT_TIMEOUT_SECONDS = 60


def _describe_devices(state: Executor, request: DescribeRequest) -> object:
    return [describe_device(device, index) for index, device in enumerate(state.physical_devices)]


_HANDLERS: dict[str, Callable[[Executor, Any], object]] = {
    "describe": _describe_devices,
    "load": Executor.load_program,
    "frame": Executor.run_frame,
    "statistics": lambda state, request: compile_pipeline(state.physical_devices, request),
}


def _read_requests(request_file: str) -> Iterator[Any]:
    if request_file == "-":
        try:
            while True:
                yield read_frame(sys.stdin.buffer)
        except EOFError:
            return
    try:
        requests = list(decode_frames(Path(request_file).read_bytes()))
    except OSError as error:
        sys.exit(f"cannot read a request from {request_file}: {error}")
    yield from requests or sys.exit(f"cannot read a request from {request_file}: it contains no frame")


def _create_executor() -> Executor:
    try:
        return Executor(list_physical_devices())
    except OSError as error:
        raise VulkanError("the Vulkan loader is not installed") from error
    except VulkanError as error:
        raise VulkanError(f"cannot initialize a Vulkan driver: {error}") from error


def _handle_requests[State](
    requests: Iterator[Any], create_state: Callable[[], State], handlers: Mapping[str, Callable[[State, Any], object]]
) -> Iterator[Response]:
    """A request may have a `timeout_seconds`, after which the process exits."""
    state = None
    for request in requests:
        # Only process exit can interrupt a driver call.
        timeout_seconds = request.get("timeout_seconds", _DEFAULT_TIMEOUT_SECONDS)
        watchdog = threading.Timer(timeout_seconds, os._exit, (TIMEOUT_EXIT_STATUS,))
        watchdog.daemon = True
        watchdog.start()
        try:
            state = state or create_state()
            result = handlers[request["command"]](state, request)
        except VulkanError as error:
            yield Response(result=None, error=str(error))
            return
        watchdog.cancel()
        yield Response(result=result, error=None)


def serve_requests[State](
    create_state: Callable[[], State], handlers: Mapping[str, Callable[[State, Any], object]]
) -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    _, request_file = sys.argv
    # Drivers and layers print to stdout, which would corrupt the frames.
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)
        for response in _handle_requests(_read_requests(request_file), create_state, handlers):
            write_frame(output, response)
    # Some drivers hang or crash while unloading.
    os._exit(0)


def main() -> None:
    serve_requests(_create_executor, _HANDLERS)
