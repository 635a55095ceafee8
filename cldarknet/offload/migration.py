"""Reading PyTorch modules that were saved with our private objects in them, before format 1."""

import pickle
from typing import Any

from cldarknet.base.errors import CldarknetError

# Where those objects' classes were.
_PRIVATE = tuple(f"cldarknet.{name}." for name in "formats graph layers network offload".split())


class _Fields:
    """Stands in for any of them. Pickle gives it the attributes that were saved."""


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Fields if module.startswith(_PRIVATE) else super().find_class(module, name)


load = pickle.load  # torch.load takes this module in pickle's place


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """Take the private objects out of a module's state, and return what format 1 says of them."""
    if not isinstance(state.get("_operator"), _Fields):
        raise CldarknetError("this model is from an earlier cldarknet. Use cldarknet.torch.load.")
    operator = state.pop("_operator")
    placement = operator.placement
    saved = {"format": 1, "device": placement.spec, "precision": placement.precision}
    if darknet := state.pop("_darknet", None):
        old = vars(darknet.architecture)
        sections = [[s.line, s.name, s.values, s.lines] for s in (old["net"], *old["_sections"])]
        saved["cfg"] = {"name": str(old["cfg"]), "sections": sections}
    elif fitted := getattr(operator.function, "fitted", None):
        x = vars(fitted)["_input"]
        saved["layer"], state["_input_shape"] = fitted.layer, (x.channels, x.height, x.width)
    return saved
