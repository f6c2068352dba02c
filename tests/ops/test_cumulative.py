import jax
import numpy as np
import pytest
from oracle import assert_same, bools, case, floats, ints, table, to_torch

import shapedtensor as st

NAN, INF = np.nan, np.inf

test_running = table(
    case(lambda x: [x.cumsum(0), x.cumprod(1), *x.cummax(1)], bools(3, 4)),
    case(lambda x: x.cumsum(0), ints(9, dtype="uint8", low=200, high=256)),
    case(lambda x: [x.cumsum(0), x.cumsum(1)], ints(37, 5).astype("float32")),
    case(lambda x: x.cumsum(0), np.ones(600, "bfloat16")),
    case(lambda x, lib: x.cumsum(0, dtype=lib.bool), bools(3), refused=True),
    case(lambda x: x.cumprod(1), np.float32([[2, 0, 3, 0], [2, 3, -4, 5]])),
    case(
        lambda x: x.cumprod(1),
        np.float32([[0, 1, 1e30, 1e30], [1e30, 1e8, 1e-30, 1e-8], [1e-30, 1, 1e30, 1e30], [1, INF, 2, 0]]),
        grad=False,
    ),
    case(lambda x: x.cumprod(0), np.int32([0, *[10**9] * 15])),
    case(lambda x: [*x.cummax(0), *x.cummin(0)], np.float32([1, 1, -INF, INF, NAN, 2, NAN, 0])),
    case(lambda x: x.logcumsumexp(0), np.float32([1, 0, -INF, -INF, 1, 2])),
    case(lambda x: x.logcumsumexp(0), np.float32([-INF, -INF, INF, INF, 1, NAN, 2]), grad=False),
)

test_differences = table(
    case(lambda x, end: [x.diff(2, 0), x.diff(n=9), x.diff(prepend=end, append=x)], ints(3, 4), floats(3, 1)),
    case(lambda x: x.diff(), bools(5)),
    case(lambda x, end: x.diff(prepend=end), floats(3, 4), floats(2, 1), refused=True),
    case(lambda y, x, lib: [lib.trapezoid(y, x, dim=0), lib.trapezoid(y, dx=0.5)], floats(3, 4), floats(3)),
    case(lambda y, x, lib: lib.trapezoid(y, x), floats(3), np.int32([0, 1, 4]) + 1_700_000_000),
    case(lambda y, x, lib: lib.trapezoid(y, x), floats(3), floats(4), refused=True),
)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [x.cumsum(0), x.cumprod(0), x.logcumsumexp(0), *x.cummax(0), x.prod(), x.std(), x.diff(2)],
        lambda x: [*x.sort(), *x.topk(3), *x.kthvalue(2), x.median(), x.quantile(0.3)],
    ],
)
def test_a_program_of_symbolic_length_runs(function):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    with st.runtime_checks(False):
        exported = jax.export.export(jax.jit(lambda x: [part.array for part in function(st.tensor(x))]))(spec)
    assert_same([st.tensor(part) for part in exported.call(floats(7))], function(to_torch(floats(7))))
