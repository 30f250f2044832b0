from raw_ops.valid_calls.raw_call import RawCall, floats


def calls():
    yield RawCall("FastopsHadamard", floats(x=(3, 24), signs=(24,)), {}, "x:0")
