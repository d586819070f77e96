"""The interpreter's -c program. The other modules come over the socket, so that nothing need be written to disk."""

import importlib.util
import json
import linecache
import os
import signal
import sys
from importlib.machinery import ModuleSpec

SOCKET = 3

if sys.version_info < (3, 8):  # noqa: UP036 - this is the check
    sys.exit("Python " + sys.version.split()[0] + " is too old; models need 3.8 or later")


def read_line() -> bytes:
    """Nothing follows the line until the modules have answered, so no read goes past its end."""
    line = b""
    while not line.endswith(b"\n"):
        line += os.read(SOCKET, 1 << 16) or sys.exit(0)
    return line


def boot() -> None:
    # A service manager signals every process of the unit, and Gantry still needs its models while it drains.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if "" in sys.path:
        sys.path.remove("")
    sources = json.loads(read_line())
    try:
        import numpy  # noqa: F401
    except ImportError as error:
        sys.exit(f"NumPy cannot be imported ({error}); install it with: {sys.executable} -m pip install numpy")
    for name, source in sources:
        path = f"<gantry>/{name}.py"
        linecache.cache[path] = (len(source), None, source.splitlines(True), path)
        module = sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, None))  # find_spec raises for one with no spec
        exec(compile(source, path, "exec"), module.__dict__)  # noqa: S102
    sys.modules["gantry_host"].main()


if __name__ == "__main__":
    boot()
