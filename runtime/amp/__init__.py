"""Mixed precision. There are no 16-bit tensors yet, so this serves scripts that switch it off."""

from gradsmith._compat.absences import explain_absences
from gradsmith.amp.autocast_mode import autocast
from gradsmith.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast"]

explain_absences(__name__)
