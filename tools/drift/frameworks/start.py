"""What drift_bench runs in the user's interpreter: `python start.py SOCKET`."""

import ctypes
import importlib.util
import os
import signal
import socket
import sys

if __name__ == "__main__":
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: a hung call ends with the run.
    os.setpgid(0, 0)  # A stopped member would get the run's group a SIGHUP when its shell ends.
    # The package is loaded alone. The folder around it may hold another NumPy than the user's.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    spec = importlib.util.spec_from_file_location("drift", os.path.dirname(here) + "/__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["drift"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["drift"])

    from drift.frameworks.worker import serve

    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)  # A compiler's helpers must not keep it open.
    serve(channel)
