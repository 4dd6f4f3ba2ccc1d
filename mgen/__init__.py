"""Column and matrix generation: write one pricing oracle, get a solver with proven bounds."""

import pkgutil

import lazy_loader

# Inside a checkout this folder shadows the installed package, which alone holds `mgen.problems`.
__path__ = pkgutil.extend_path(__path__, __name__)

# The public names stand in __init__.pyi. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
