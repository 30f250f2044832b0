import tf_fastops as fo

from .known import Known

KNOWN = {
    "hadamard_transform": Known(fo.hadamard_transform, [1, 2, 3, 4], [10, -2, -4, 0], [4, 0, 0, 0]),
}
