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
    yield from _on_images(pixels, nodes, extras)


def _on_images(pixels, nodes, extras):
    image, grid = floats(image=(*pixels, 3)), floats(grid=(2, 4, 4, 6, 12))
    yield RawCall("FastopsApplyGrid", image | grid | extras, {}, nodes + " grid:0")
    inputs = image | grid | floats(backprop=(*pixels, 3)) | extras
    yield RawCall("FastopsApplyGridGrad", inputs, {}, nodes + " grid:0")
    guide = floats(kernel=(3, 4), bias=4, output_kernel=(4, 1), output_bias=1, knots=(4, 6))
    yield RawCall(
        "FastopsApplyHdrnet", image | grid | guide, {}, nodes + " image:1 image:2 knots:1"
    )
    free = "image:1 image:2 table:1 table:2 table:3"
    yield RawCall("FastopsApplyLut", image | floats(table=(2, 4, 4, 6, 3)), {}, free)
    yield RawCall("FastopsFilter", image | floats(guide=pixels), {"sigma_space": "2"}, "image:3")
    grids, free = floats(grids=(2, 4, 4, 6, 12)), " ".join(f"grids:{axis}" for axis in range(5))
    yield RawCall("FastopsTotalVariation", grids, {}, free)
    yield RawCall("FastopsTotalVariationGrad", grids | floats(backprop=1), {}, free)
