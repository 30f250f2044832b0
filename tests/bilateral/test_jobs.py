import pytest

from bench import contest, sweep
from bench.jobs import Job
from bench.tasks.bilateral_filter import BilateralFilter
from bench.tasks.editing import (
    ApplyBilateralGrid,
    ApplyHdrnet,
    ApplyLut,
    Rays,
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
        BilateralFilter(PIXELS, 3, by_luma=True, gpu=True),
        Rays(50, 3),
    ],
    ids=lambda task: type(task).__name__,
)
def test_peers_agree_with_ours(task):
    entered = contest.Contest(Job("job", task), contest.Settings(gpu=False))
    assert entered.failures == []
    assert len(entered.contenders) >= 1 + len(list(task.compositions()))


@pytest.mark.parametrize("family", ["bilateral", "hadamard"])
def test_a_sweep_draws_distinct_jobs_whose_forms_agree(family):
    jobs = list(sweep.jobs(family, "plain", 0, 64, gpu=False))
    assert len({job.name for job in jobs}) == 64
    entered = contest.Contest(jobs[0], contest.Settings(gpu=False, brief=True))
    assert entered.failures == [] and len(entered.contenders) == 2
