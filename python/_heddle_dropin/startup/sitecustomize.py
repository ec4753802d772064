"""Does the work of heddle.pth where Python does not read that file: in a checkout, or after `pip --target`.

heddle.dropin puts this folder on PYTHONPATH, so that child processes get the drop-in too.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    if find_spec("_heddle_dropin"):  # a child may be another Python, which lacks heddle
        import_module("_heddle_dropin").install_if_asked()

    # This file hides any other sitecustomize, which must still run.
    own = sys.modules.pop(__name__)
    if find_spec(__name__):
        import_module(__name__)
    else:
        sys.modules[__name__] = own


_start()
