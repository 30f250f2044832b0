"""The gradients of the ops that only stored graphs hold."""

from .bilateral_slice import BilateralSlice, BilateralSliceGrad
from .bilateral_slice_apply import BilateralSliceApply, BilateralSliceApplyGrad

# HDRnet's own names lack the prefix.
for _today in (BilateralSlice, BilateralSliceGrad, BilateralSliceApply, BilateralSliceApplyGrad):
    type(f"Hdrnet{_today.__name__}", (_today,), {"known": {}}, op=_today.__name__)
