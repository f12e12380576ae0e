"""Mixed precision."""

from gradsmith._compat.absences import explain_absences
from gradsmith.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from gradsmith.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

explain_absences(__name__)
