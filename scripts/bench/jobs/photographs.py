from collections.abc import Iterator

from ..tasks.bilateral_filter import BilateralFilter
from ..tasks.editing import ApplyBilateralGrid, ApplyHdrnet, ApplyLut, Rays, ViewOfScene
from ..tasks.photographs import SliceApply
from .job import Job, Target, by_device_time

HD, UHD, THREE_MP, TWELVE_MP = (1, 1080, 1920), (1, 2160, 3840), (1, 1500, 2000), (1, 3000, 4000)
# The microseconds of fused-bilagrid on an H100. The benchmark does not build it.
FUSED_BILAGRID_4K, FUSED_BILAGRID_VIEW = 2468, 1393


def on_gpu() -> Iterator[Job]:
    for name, backward in (("forward", False), ("both passes", True)):
        yield by_device_time(f"slice-apply 4K, {name}", SliceApply(UHD, backward), Target())
    yield by_device_time("apply grid 4K, uint8", ApplyBilateralGrid(UHD), Target(2.2))
    yield by_device_time(
        "apply grid 4K, both passes",
        ApplyBilateralGrid(UHD, "float32", backward=True),
        Target(6.5, FUSED_BILAGRID_4K / 6.5),
    )
    for name, mode in (("", "xla"), (", without XLA", "graph")):
        target = Target(2, FUSED_BILAGRID_VIEW / 2)
        yield Job(f"one of 2000 views{name}", ViewOfScene(HD, 2000), target, mode, "device")
    yield by_device_time("LUT 4K", ApplyLut(UHD, "float32"), Target(2))
    for guide in ("curves", "pointwise"):
        yield by_device_time(f"HDRnet 4K, {guide}", ApplyHdrnet(UHD, guide), Target(2))
    yield by_device_time("16,384 rays of 200 views", Rays(16384, 200), Target(1))
    for sigma, most in ((1, 300), (3, 1600), (8, 3000), (32, 3000)):
        task = BilateralFilter(UHD, sigma, gpu=True)
        yield by_device_time(f"bilateral filter 4K, sigma {sigma}", task, Target(1, most))
    for sigma, most in ((8, 600), (32, 500)):
        task = BilateralFilter(UHD, sigma, by_luma=True, gpu=True)
        yield by_device_time(f"bilateral filter 4K by luma, sigma {sigma}", task, Target(1, most))
    task = BilateralFilter(HD, 8, by_luma=True, backward=True, gpu=True)
    yield by_device_time("bilateral filter 1080p by luma, both passes", task, Target(0, 1200))


def on_cpu() -> Iterator[Job]:
    for name, backward, least in (("forward", False, 30), ("both passes", True, 20)):
        yield Job(f"slice-apply 1080p, {name}", SliceApply(HD, backward), Target(least))
    yield Job(
        "apply grid 12 MP, uint8", ApplyBilateralGrid(TWELVE_MP, around_our_slice=True), Target(2.5)
    )
    yield Job(
        "bilateral filter 3 MP by luma", BilateralFilter(THREE_MP, 8, by_luma=True), Target(3)
    )
    for sigma in (1, 2, 3, 8):
        yield Job(
            f"bilateral filter 3 MP, sigma {sigma}", BilateralFilter(THREE_MP, sigma), Target(1)
        )
    yield Job("LUT 3 MP, uint8", ApplyLut(THREE_MP, "uint8"), Target(1.5))
