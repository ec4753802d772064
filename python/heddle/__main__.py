"""The `heddle` command."""

import os
import signal
import sys

import _heddle_dropin
from heddle import dropin

_USAGE = """\
usage: heddle run program.py [arguments]
       heddle run -m module [arguments]
       heddle profile program.py [arguments]
       heddle info
       heddle cache [clear]

run      Runs Python with heddle in the place of numba.cuda, cuda.core and warp, in child processes too.
         All that follows `run` goes to Python, so its own options work, such as -c and -X.
profile  Does the same, and at the end reports each kernel's time, and what the compiler made of it.
info     Shows the devices, the compilers and the cache. Its status is 1 if kernels cannot run.
cache    Shows the disk cache of compiled kernels, or empties it. Its status is 1 if it cannot."""


def main() -> int:
    arguments = sys.argv[1:]
    if arguments in (["-h"], ["--help"]) or arguments[1:] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if arguments in (["info"], ["cache"], ["cache", "clear"]):
        from heddle import _report

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `heddle info | head` ends quietly
        return _report.info() if arguments == ["info"] else _report.cache(clear="clear" in arguments)
    if len(arguments) < 2 or arguments[0] not in ("run", "profile"):
        print(_USAGE, file=sys.stderr)
        return 2
    dropin._pass_to_children()
    if arguments[0] == "profile":
        os.environ["HEDDLE_PROFILE"] = "1"
        os.environ[_heddle_dropin.PROFILED_PROCESS] = str(os.getpid())
    # A fresh interpreter gives the program just the argv, path, tracebacks and signals that `python` would.
    os.execv(sys.executable, [sys.executable, *arguments[1:]])


if __name__ == "__main__":
    sys.exit(main())
