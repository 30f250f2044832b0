import numpy as np

from raw_ops.valid_calls.raw_call import RawCall, floats, sizes_of


def calls():
    pixels, nodes = (2, 5, 7), "grid:1 grid:2 grid:3"
    extras = floats(coords=(*pixels, 2)) | {"grid_index": np.array([1, 0])}
    for apply, gradient in [(False, False), (False, True), (True, False), (True, True)]:
        op = "BilateralSlice" + "Apply" * apply + "Grad" * gradient
        inputs = floats(grid=(2, 3, 4, 6, 12), guide=pixels)
        inputs |= floats(input=(*pixels, 3)) if apply else {}
        inputs |= floats(backprop=(*pixels, 3 if apply else 12)) if gradient else {}
        alone = not (apply or gradient)
        yield RawCall(op, inputs, {}, nodes + " grid:4 guide:1 guide:2" * alone)
        yield RawCall(f"Fastops{op}", inputs | extras, {}, nodes + " grid:0" + " grid:4" * alone)
    inputs = floats(values=(*pixels, 3), guide=pixels, coords=(*pixels, 2))
    sizes = sizes_of(grid_height=3, grid_width=4, grid_depth=6)
    yield RawCall("FastopsBilateralSplat", inputs | sizes, {}, "values:3")
