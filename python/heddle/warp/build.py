"""Where Warp once had `clear_kernel_cache`."""


def clear_kernel_cache() -> None:
    """Does nothing: heddle's cache is keyed on each kernel's whole text, so no entry is ever stale."""
