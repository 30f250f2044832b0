import numpy as np

import tf_fastops as fo

from .known import Known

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
}
