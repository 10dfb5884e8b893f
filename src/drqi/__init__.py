"""Offline reinforcement learning with distributionally robust guarantees.

`__init__.pyi` lists the names. Each is imported when first used, so `import drqi` loads no
numerical library.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
