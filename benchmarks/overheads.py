"""Overheads, as times the cost in plain JAX"""

import json
import os
import subprocess
import sys
import tempfile

import jax
import numpy as np

import shapedtensor as st

from .timing import print_table, seconds_per_call

IMPORT = """
import time, beartype, equinox, jax, jaxtyping
start = time.perf_counter()
import shapedtensor
print(time.perf_counter() - start)
"""
COMPILE = """
import time
from benchmarks import models, training
stepper, start = training.{}(models.large_gpt()), time.perf_counter()
memory = stepper.step.lower(*stepper.arguments).compile().memory_analysis()
held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
print([time.perf_counter() - start, (held + memory.temp_size_in_bytes) / 1e6])
"""
CACHED = """
import jax
from benchmarks import models, training
step, events = training.ours(models.large_gpt()), []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
step.step.lower(*step.arguments).compile()
print("/jax/compilation_cache/cache_hits" in events)
"""


def python(source, **environment):
    return subprocess.check_output([sys.executable, "-c", source], env=os.environ | environment, text=True).strip()


def compilations():
    """The seconds and megabytes of both sides, each in a new process, whose caches are empty."""
    runs = [[json.loads(python(COMPILE.format(side))) for side in ("ours", "plain")] for _ in range(3)]
    return np.min(runs, axis=0).T.tolist()


class Loop:
    """Each call takes the result of the one before, as a training step does."""

    def __init__(self, step, state):
        self.step, self.state = step, state

    def __call__(self):
        self.state = self.step(self.state)


def run():
    layers = st.nn.Sequential(*(st.nn.Linear(4, 4, key=st.key(number)) for number in range(50)))
    raw = [{"weight": layer.weight.array, "bias": layer.bias.array} for layer in layers]
    double = lambda tree: jax.tree.map(lambda leaf: leaf * 2, tree)  # noqa: E731
    steps = [
        Loop(st.jit(double), layers),
        Loop(st.jit(double), jax.tree.map(st.tensor, raw)),
        Loop(jax.jit(double), raw),
    ]
    module, tensors, arrays = (seconds * 1e6 for seconds in seconds_per_call(*steps, calls=300))
    seconds, megabytes = compilations()
    rows = {
        "a jit call that updates a module of 100 leaves, µs": (module, arrays),
        "the same for dicts of tensors, µs": (tensors, arrays),
        "tracing and compiling the GPT, s": seconds,
        "its peak memory, MB": megabytes,
    }
    print_table(["", "ours", "plain JAX", "ratio"], [(name, *pair, pair[0] / pair[1]) for name, pair in rows.items()])
    with tempfile.TemporaryDirectory() as folder:
        # With its bytecode on disk, as after `pip install`.
        imports = [float(python(IMPORT, PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")) for _ in range(4)]
    print(f"\n`import shapedtensor` adds {min(imports):.2f} s to its dependencies.")
    with tempfile.TemporaryDirectory() as folder:
        hits = [python(CACHED, JAX_COMPILATION_CACHE_DIR=folder) for _ in range(2)]
    print(f"The GPT's step came from the cache on disk: {hits[0]} in a first process, and {hits[1]} in a second.")
