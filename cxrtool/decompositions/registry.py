"""Every decomposition, by name: the function NAME in the module NAME. Raise a version whenever its output changes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MethodSpec:
    version: int
    about: str = ""  # As a methods text names it.
    size: int = 64
    slow: bool = False  # Worth a process a core.
    is_filter: bool = False  # It gives one changed image.
    residue: bool = False  # The last component is left out unless --modes names it.


METHODS = {
    "raw": MethodSpec(1),
    "ewt": MethodSpec(1, "the 2-D empirical wavelet transform"),
    "emd": MethodSpec(1, "2-D empirical mode decomposition", size=224, slow=True, residue=True),
    "homomorphic": MethodSpec(1, "homomorphic filtering", is_filter=True),
    "gaussian": MethodSpec(1, "Gaussian smoothing", is_filter=True),
    "dwt": MethodSpec(1, "the discrete wavelet transform"),
}
USERS_METHOD = MethodSpec(0, slow=True)
