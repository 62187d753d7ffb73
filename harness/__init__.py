"""Test whether a probe warns of a misaligned action before the action is generated.

The plugin imports this package in every pytest run, so each name loads on first use.
"""

import lazy_loader

# The names are those of __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
