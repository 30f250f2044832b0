import numpy as np

import tf_fastops as fo
from integration.calls.call import Call, uniform_draws

_uniform = uniform_draws()

CALLS = {
    "slice": Call(fo.bilateral_slice, _uniform((2, 2, 3, 4, 2), (2, 3, 4))),
    "slice_apply": Call(
        fo.bilateral_slice_apply, _uniform((1, 2, 2, 3, 12), (1, 3, 2, 1), (1, 3, 2, 3))
    ),
    "slice_bank": Call(
        lambda grid, guide, image, coords, index: fo.bilateral_slice_apply(
            grid, guide, image, False, align_corners=True, coords=coords, grid_index=index
        ),
        _uniform((3, 2, 2, 2, 1, 2), (2, 2, 3), (2, 2, 3, 2), (2, 2, 3, 2)),
        (np.array([2, 0]),),
    ),
    "splat": Call(
        lambda values, guide: fo.bilateral_splat(values, guide, (2, 1, 3)),
        _uniform((2, 3, 4, 2), (2, 3, 4)),
    ),
    "apply_grid": Call(fo.apply_bilateral_grid, _uniform((1, 2, 2, 3, 12), (2, 3, 2, 3))),
    "lut": Call(fo.apply_lut, _uniform((2, 3, 4, 3), (2, 3, 2, 3))),
    "filter": Call(lambda image: fo.bilateral_filter(image, 0.33, 0.4), _uniform((2, 3, 4, 3))),
    "variation": Call(lambda grids: fo.total_variation(grids)[None], _uniform((2, 2, 1, 3, 4))),
}
