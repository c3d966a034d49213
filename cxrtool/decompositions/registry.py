"""Every decomposition, by name: the function NAME in the module NAME. Raise a version whenever its output changes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MethodSpec:
    version: int
    size: int = 64
    slow: bool = False  # Worth a process a core.
    residue: bool = False  # The last component is left out unless --modes names it.


METHODS = {
    "raw": MethodSpec(1),
    "ewt": MethodSpec(1),
    "emd": MethodSpec(1, size=224, slow=True, residue=True),
    "homomorphic": MethodSpec(1),
    "gaussian": MethodSpec(1),
    "dwt": MethodSpec(1),
}
USERS_METHOD = MethodSpec(0, slow=True)
