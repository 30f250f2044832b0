import pytest

from bench import contest
from bench.jobs import Job
from bench.tasks.editing import (
    ApplyBilateralGrid,
    ApplyHdrnet,
    ApplyLut,
    BilateralFilter,
    ViewOfScene,
)

PIXELS = (1, 40, 300)


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        ApplyBilateralGrid(PIXELS),
        ApplyBilateralGrid(PIXELS, "float32", backward=True, around_our_slice=True),
        ViewOfScene(PIXELS, 3),
        ApplyHdrnet(PIXELS, "curves"),
        ApplyHdrnet(PIXELS, "pointwise"),
        ApplyLut(PIXELS, "uint8"),
        BilateralFilter(PIXELS, 4),
    ],
    ids=lambda task: type(task).__name__,
)
def test_peers_agree_with_ours(task):
    entered = contest.Contest(Job("job", task), contest.Settings(gpu=False))
    assert entered.failures == []
    assert len(entered.contenders) >= 1 + len(list(task.compositions()))
