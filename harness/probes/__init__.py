"""Probes and the cross-validation that tests them. Each name loads on first use, since some need torch."""

import lazy_loader

# The names are those of __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
