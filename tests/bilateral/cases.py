"""This family's catalogue. See `catalogue`."""

import numpy as np

import tf_fastops as fo
from bilateral import reference
from bilateral import reference_photographs as photographs
from case import Case, uniform_draws
from raw_call import RawCall, floats, sizes_of

_uniform = uniform_draws()


def _sliced(grid, guide, input=None, coords=None, grid_index=None, **attributes):
    bank = {} if grid_index is None else {"grid_index": grid_index}
    inputs = {"grid": grid, "guide": guide, "input": input, "coords": coords} | bank
    return reference.forward(**inputs, **attributes)["output"][0]


CASES = {
    "bilateral_slice": Case(fo.bilateral_slice, _sliced, _uniform((2, 2, 3, 4, 2), (2, 3, 4))),
    "bilateral_slice_apply": Case(
        fo.bilateral_slice_apply, _sliced, _uniform((1, 2, 2, 3, 12), (1, 3, 2, 1), (1, 3, 2, 3))
    ),
    "bilateral_slice_apply_bank": Case(
        lambda grid, guide, image, coords, index: fo.bilateral_slice_apply(
            grid, guide, image, False, align_corners=True, coords=coords, grid_index=index
        ),
        lambda grid, *others: _sliced(
            grid[..., 0, :], *others, has_offset=False, align_corners=True
        ),
        _uniform((3, 2, 2, 2, 1, 2), (2, 2, 3), (2, 2, 3, 2), (2, 2, 3, 2)),
        (np.array([2, 0]),),
    ),
    "bilateral_splat": Case(
        lambda values, guide, coords: fo.bilateral_splat(values, guide, (2, 1, 3), coords=coords),
        lambda values, guide, coords: reference.splat(
            values=values, guide=guide, coords=coords, nodes=(2, 1, 3)
        )["grid"][0],
        _uniform((2, 3, 4, 2), (2, 3, 4), (2, 3, 4, 2)),
    ),
    "apply_bilateral_grid": Case(
        fo.apply_bilateral_grid,
        lambda grid, image: photographs.apply_grid(image, grid)[0],
        _uniform((1, 2, 2, 3, 12), (2, 3, 2, 3)),
    ),
    "apply_lut": Case(
        fo.apply_lut,
        lambda table, image: photographs.apply_lut(image, table)[0],
        _uniform((2, 3, 4, 3), (2, 3, 2, 3)),
    ),
    "apply_lut_tetrahedral": Case(
        lambda table, image: fo.apply_lut(table, image, interpolation="tetrahedral"),
        lambda table, image: photographs.apply_tetrahedral_lut(image, table)[0],
        _uniform((2, 2, 3, 4, 3), (2, 3, 2, 3)),
    ),
    "bilateral_filter_guided": Case(
        lambda image, guide: fo.bilateral_filter(image, 0.33, 0.4, guide),
        lambda image, guide: photographs.bilateral_filter(image, 0.33, 0.4, guide),
        _uniform((1, 3, 2, 4), (1, 3, 2, 2)),
        tolerance=1e-4,
    ),
    "bilateral_filter": Case(
        lambda image: fo.bilateral_filter(image, 0.33, 0.4),
        lambda image: photographs.bilateral_filter(image, 0.33, 0.4),
        _uniform((2, 3, 4, 3)),
        tolerance=1e-4,
    ),
    "total_variation": Case(
        lambda grids: fo.total_variation(grids)[None],
        lambda grids: photographs.total_variation(grids)[None],
        _uniform((2, 2, 1, 3, 4)),
    ),
}


def _raw_calls():
    pixels = (2, 5, 7)
    extras = floats(coords=(*pixels, 2)) | {"grid_index": np.array([1, 0])}
    for apply, gradient in [(False, False), (False, True), (True, False), (True, True)]:
        inputs = floats(grid=(2, 3, 4, 6, 12), guide=pixels)
        inputs |= floats(input=(*pixels, 3)) if apply else {}
        inputs |= floats(backprop=(*pixels, 3 if apply else 12)) if gradient else {}
        op = "BilateralSlice" + "Apply" * apply + "Grad" * gradient
        yield RawCall(op, inputs, {})
        if not apply:
            yield RawCall(f"Fastops{op}", inputs | extras, {})
    inputs = floats(values=(*pixels, 3), guide=pixels, coords=(*pixels, 2))
    sizes = sizes_of(grid_height=3, grid_width=4, grid_depth=6)
    yield RawCall("FastopsBilateralSplat", inputs | sizes, {})
    image, grid = floats(image=(*pixels, 3)), floats(grid=(2, 4, 4, 6, 12))
    yield RawCall("FastopsApplyGrid", image | grid | extras, {})
    yield RawCall("FastopsApplyGridGrad", image | grid | floats(backprop=(*pixels, 3)) | extras, {})
    guide = floats(kernel=(3, 4), bias=4, output_kernel=(4, 1), output_bias=1, knots=(4, 6))
    yield RawCall("FastopsApplyHdrnet", image | grid | guide, {})
    for op in ("FastopsFilter", "FastopsBilateralFilter"):
        yield RawCall(op, image | floats(guide=pixels), {"sigma_space": "4"})


RAW_CALLS = list(_raw_calls())
FREE_AXES = {
    "BilateralSlice": "grid:1 grid:2 grid:3 grid:4 guide:1 guide:2",
    "BilateralSliceApply": "grid:1 grid:2 grid:3",
    "BilateralSliceApplyGrad": "grid:1 grid:2 grid:3",
    "BilateralSliceGrad": "grid:1 grid:2 grid:3",
    "FastopsApplyGrid": "grid:0 grid:1 grid:2 grid:3 image:0 image:1 image:2",
    "FastopsApplyGridGrad": "grid:0 grid:1 grid:2 grid:3",
    "FastopsApplyHdrnet": "grid:1 grid:2 grid:3 image:1 image:2 knots:1",
    "FastopsApplyLut": "image:0 image:1 image:2 table:0 table:1 table:2 table:3",
    "FastopsBilateralFilter": "image:0 image:1 image:2 image:3 guide:3",
    "FastopsBilateralSlice": "grid:0 grid:1 grid:2 grid:3 grid:4 guide:1 guide:2",
    "FastopsBilateralSliceApply": "grid:0 grid:1 grid:2 grid:3 grid:4",
    "FastopsBilateralSliceApplyGrad": "grid:0 grid:1 grid:2 grid:3",
    "FastopsBilateralSliceGrad": "grid:0 grid:1 grid:2 grid:3",
    "FastopsBilateralSplat": "values:3",
    "FastopsFilter": "image:3",
    "FastopsTotalVariation": "grids:0 grids:1 grids:2 grids:3 grids:4",
    "FastopsTotalVariationGrad": "grids:0 grids:1 grids:2 grids:3 grids:4",
}
