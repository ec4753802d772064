"""For the `__dir__` of a package that imports its submodules on first use."""

import pkgutil
import sys


def public_submodules(package: str) -> list[str]:
    found = pkgutil.iter_modules(sys.modules[package].__path__)
    return [module.name for module in found if not module.name.startswith("_")]
