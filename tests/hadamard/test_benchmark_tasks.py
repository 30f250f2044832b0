import pytest

from bench import contest
from bench.jobs import Job
from bench.tasks.hadamard import AgainstPowerOfTwo, FakeQuantize, Hadamard, Quantize, WithOptions
from bench.tasks.quantized_matmul import AgainstOtherQuantizers, QuantizedMatmul

TASKS = {
    "graph": [
        Hadamard(320, 640),
        Quantize("mxfp4", 64, 128),
        Quantize("int4", 64, 128, inverse=True),
        FakeQuantize("int8", 64, 128),
        AgainstPowerOfTwo(12, 3 * 4096),
        QuantizedMatmul(2, 8, 128, format="mxfp4", group=32, packed_bytes=1000),
        AgainstOtherQuantizers(2, 64, 128, packed_bytes=1),
    ],
    "eager": [WithOptions(24, 48, option="signs"), WithOptions(24, 48, option="base")],
}


@pytest.mark.parametrize("mode", TASKS)
def test_peers_agree_with_ours(mode):
    for task in TASKS[mode]:
        entered = contest.Contest(Job("job", task, mode=mode), contest.Settings(gpu=False))
        assert entered.failures == [] and len(entered.contenders) >= 2
