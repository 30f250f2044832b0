import numpy as np

import tf_fastops as fo
from tf_fastops._bilateral.hdrnet import apply_with_curves

from .known import Known

# It multiplies a colour by its position along the grid's depth.
_RAMP = np.reshape([np.zeros((3, 4)), np.eye(3, 4)], (1, 1, 1, 2, 12))

KNOWN = {
    "bilateral_slice": Known(
        lambda guide: fo.bilateral_slice(np.arange(8.0).reshape(1, 1, 1, 8, 1), guide),
        [[[0, 0.25, 0.5, 1]]],
        [0, 1.5, 3.5, 7],
        [0, 8, 8, 0],
    ),
    "bilateral_slice_apply": Known(
        lambda rgb: fo.bilateral_slice_apply(np.arange(12.0).reshape(1, 1, 1, 1, 12), [[[0]]], rgb),
        [[[[1, 2, 3]]]],
        [11, 39, 67],
        [12, 15, 18],
    ),
    "bilateral_splat": Known(
        lambda values: fo.bilateral_splat(values, [[[0, 0.5]]], (1, 1, 2)),
        [[[[1], [4]]]],
        [3, 2],
        [1, 1],
    ),
    "apply_bilateral_grid": Known(
        lambda rgb: fo.apply_bilateral_grid(_RAMP, rgb, align_corners=True),
        [[[[0.5, 0.5, 0.5]]]],
        [0.25, 0.25, 0.25],
        [0.5 + 1.5 * weight for weight in (0.299, 0.587, 0.114)],
    ),
    # The guide is the red.
    "HDRnet": Known(
        lambda rgb: apply_with_curves(_RAMP, rgb, [[1], [0], [0]], [0], [[0, 1]], [[1]], [0]),
        [[[[0.5, 1, 2]]]],
        [0.25, 0.5, 1],
        [7.5, 0.5, 0.5],
    ),
    "fit_bilateral_grid": Known(
        lambda after: fo.fit_bilateral_grid([[[[0, 0, 0]]]], after, (1, 1, 1))[..., 3::4],
        [[[[0.25, 0.5, 0.75]]]],
        [0.25, 0.5, 0.75],
        [1, 1, 1],
    ),
    # The other pixel has half the weight.
    "bilateral_filter": Known(
        lambda grey: fo.bilateral_filter(grey, np.log(4) ** -0.5, 1, guide=[[[0, 0]]]),
        [[[[3], [6]]]],
        [4, 5],
        [1, 1],
    ),
    "apply_lut": Known(
        lambda rgb: fo.apply_lut(np.arange(24.0).reshape(2, 2, 2, 3), rgb),
        [[[[0.25, 0.5, 0.75]]]],
        [8.25, 9.25, 10.25],
        [36, 18, 9],
    ),
    "total_variation": Known(fo.total_variation, [[[[[0], [1], [4]]]]], [5], [-1, -2, 3]),
}
