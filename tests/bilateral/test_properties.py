"""Drawn shapes, types and options against the reference."""

from hypothesis import given
from hypothesis import strategies as st

from bilateral.checks import check_slice, check_splat
from bilateral.inputs import Scene
from strategies import floats, integers, modes, shapes, sizes

# Input channels (None for a plain slice), output channels and offset. RGB has kernels of its own.
plain = st.tuples(st.none(), sizes(40), st.just(False))
matrices = st.one_of(st.just((3, 3, True)), plain, st.tuples(sizes(9), sizes(9), st.booleans()))


@st.composite
def scenes(draw, matrices, banks=None):
    """A scene, and its data."""
    pixels = (draw(st.integers(1, 3)), *draw(shapes(2, 3000)))
    scene = Scene(pixels, draw(shapes(3, 130)), *draw(matrices))
    dtype, bank = draw(floats).as_numpy_dtype, None if banks is None else draw(banks)
    return scene, scene.draw(dtype, draw(st.booleans()), bank, seed=draw(st.integers(0, 2**32)))


@given(scenes(matrices), st.booleans(), modes)
def test_slice(device, drawn, align, mode):
    scene, data = drawn
    check_slice(data, scene.has_offset, align, mode)


@given(scenes(plain), st.booleans(), modes)
def test_splat(device, drawn, align, mode):
    check_splat(drawn[1], align, mode)


@given(scenes(matrices, banks=sizes(5)), integers)
def test_bank(device, drawn, index_type):
    scene, data = drawn
    index = data["grid_index"].astype(index_type.as_numpy_dtype)
    check_slice(data | {"grid_index": index}, scene.has_offset)
