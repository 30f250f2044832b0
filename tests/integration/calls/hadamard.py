import tf_fastops as fo
from integration.calls.call import Call, uniform_draws

_uniform = uniform_draws()

CALLS = {
    "hadamard": Call(
        lambda x, signs: fo.hadamard_transform(x, 0.5, normalize=True, signs=signs, block_size=24),
        _uniform((2, 24), (24,)),
    ),
    "hadamard_transposed": Call(
        lambda x, signs: fo.hadamard_transform(
            x, axis=0, transpose=True, signs=signs, block_size=12
        ),
        _uniform((24, 2), (24,)),
    ),
}
