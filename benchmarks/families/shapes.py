"""Reshaping, joining and indexing."""

import jax.numpy as jnp
import numpy as np


def _matrix(n):
    return (np.random.default_rng(0).standard_normal((n, n), np.float32),)


def _with_rows(n):
    return *_matrix(n), np.random.default_rng(1).integers(0, n, n, np.int32)


def _with_columns(n):
    return *_matrix(n), np.random.default_rng(1).integers(0, n, (n, n), np.int32)


def _rows(x):
    return jnp.arange(len(x))[:, None]


CASES = [
    ("reshape", lambda lib, F, x: x.reshape(-1, 8), lambda x: x.reshape(-1, 8), _matrix),
    ("transpose, flatten", lambda lib, F, x: x.T.flatten(), lambda x: x.T.ravel(), _matrix),
    ("roll", lambda lib, F, x: x.roll(3, 1), lambda x: jnp.roll(x, 3, 1), _matrix),
    ("repeat_interleave", lambda lib, F, x: x.repeat_interleave(2, 0), lambda x: jnp.repeat(x, 2, 0), _matrix),
    ("cat", lambda lib, F, x: lib.cat([x, x], 1), lambda x: jnp.concatenate([x, x], 1), _matrix),
    ("stack", lambda lib, F, x: lib.stack([x, x]), lambda x: jnp.stack([x, x]), _matrix),
    ("vstack", lambda lib, F, x: lib.vstack([x, x[0]]), lambda x: jnp.vstack([x, x[0]]), _matrix),
    ("chunk", lambda lib, F, x: x.chunk(4, 1), lambda x: jnp.split(x, 4, 1), _matrix),
    ("x[1:, ::2]", lambda lib, F, x: x[1:, ::2], lambda x: x[1:, ::2], _matrix),
    ("x[rows]", lambda lib, F, x, i: x[i], lambda x, i: x[i], _with_rows),
    ("gather", lambda lib, F, x, i: x.gather(1, i), lambda x, i: jnp.take_along_axis(x, i, 1), _with_columns),
    (
        "scatter_add",
        lambda lib, F, x, i: x.scatter_add(1, i, x),
        lambda x, i: x.at[_rows(x), i].add(x),
        _with_columns,
    ),
    ("index_add", lambda lib, F, x, i: x.index_add(0, i, x), lambda x, i: x.at[i].add(x), _with_rows),
    ("argwhere", lambda lib, F, x: (x > 0).argwhere(), lambda x: jnp.argwhere(x > 0), _matrix),
    ("tril", lambda lib, F, x: x.tril(), jnp.tril, _matrix),
]
