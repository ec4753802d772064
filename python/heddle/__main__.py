"""The `heddle` command."""

import os
import signal
import sys

import _heddle_dropin
from _heddle_dropin.fronts import FRONTS, parse
from heddle import dropin

_USAGE = """\
usage: heddle run [--drop-in=FRONTS] program.py [arguments]
       heddle run [--drop-in=FRONTS] -m module [arguments]
       heddle profile [--drop-in=FRONTS] program.py [arguments]
       heddle info
       heddle cache [clear]

run      Runs Python with heddle in the place of numba.cuda, cuda.core, cuda.compute and warp, in child
         processes too. FRONTS is a list of those to replace, such as numba or numba,warp. By default it is
         the list in HEDDLE_DROP_IN, or else all. The rest goes to Python, so its options work, such as -c.
profile  Does the same, and at the end reports each kernel's time, and what the compiler made of it.
info     Shows the devices, the compilers and the cache. Its status is 1 if kernels cannot run.
cache    Shows the disk cache of compiled kernels, or empties it. Its status is 1 if it cannot."""


def _split_off_fronts(arguments: list[str]) -> tuple[str | None, list[str]]:
    """The value of --drop-in, and the arguments that follow it. Repeated lists add up."""
    lists, rest = [], list(arguments)
    while rest and rest[0].partition("=")[0] == "--drop-in":
        _, equals, value = rest.pop(0).partition("=")
        lists.append(value if equals or not rest else rest.pop(0))
    return ",".join(lists) if lists else None, rest


def main() -> int:
    arguments = sys.argv[1:]
    if arguments in (["-h"], ["--help"]) or arguments[1:] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if arguments in (["info"], ["cache"], ["cache", "clear"]):
        from heddle import _report

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `heddle info | head` ends quietly
        return _report.info() if arguments == ["info"] else _report.cache(clear="clear" in arguments)
    fronts, for_python = _split_off_fronts(arguments[1:])
    if not for_python or arguments[0] not in ("run", "profile"):
        print(_USAGE, file=sys.stderr)
        return 2
    if fronts is None and _heddle_dropin.is_refused():
        return 2  # the reason was printed as heddle was imported
    try:
        chosen = (_heddle_dropin.asked_for() or set(FRONTS)) if fronts is None else parse(fronts, "--drop-in")
    except ValueError as error:
        print(f"heddle: {error}", file=sys.stderr)
        return 2
    dropin._pass_to_children(chosen)
    if arguments[0] == "profile":
        os.environ["HEDDLE_PROFILE"] = "1"
        os.environ[_heddle_dropin.PROFILED_PROCESS] = str(os.getpid())
    # A fresh interpreter gives the program just the argv, path, tracebacks and signals that `python` would.
    os.execv(sys.executable, [sys.executable, *for_python])


if __name__ == "__main__":
    sys.exit(main())
