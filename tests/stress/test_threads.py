import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from jaxtyping import Float

import shapedtensor as st
from shapedtensor import ShapedTensor as T

THREADS = 8


def together(work):
    barrier = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda number: work(number, barrier), range(THREADS)))


def test_names_and_settings_stay_in_their_thread():
    @st.checked
    def gram(x: Float[T, "n d"], barrier) -> Float[T, "n n"]:
        barrier.wait(60)
        return st.expect(x @ x.t(), "n n")

    step = st.jit(lambda x: x @ x.t())

    def work(number, barrier):
        x, half = st.ones(number + 1, 3), number % 2 == 0
        with st.autocast(enabled=half), st.runtime_checks(half):
            for _ in range(20):
                for result in (gram(x, barrier), step(x)):
                    assert result.dtype == ("bfloat16" if half else "float32")
                    assert result.tolist() == [[3] * len(x)] * len(x)
            if half:
                with pytest.raises(IndexError):
                    x[st.tensor([9])]
            else:
                assert x[st.tensor([9])].isnan().all()

    together(work)


def test_threads_open_a_returned_model_together():
    model = st.nn.Sequential(*(st.nn.LayerNorm(2) for _ in range(300)))
    identity = st.jit(lambda model: model)
    copies = [identity(model) for _ in range(10)]

    def work(number, barrier):
        return [(barrier.wait(60), id(copy[0]))[1] for copy in copies]

    assert len({*map(tuple, together(work))}) == 1


def test_no_fault_is_lost():
    pick, table = st.jit(lambda x, i: x[i]), st.ones(3)

    def work(number, barrier):
        messages = []
        for _ in range(20):
            barrier.wait(60)
            try:
                pick(table, 10 + number).item()
            except IndexError as error:
                messages.append(str(error))
        return messages

    for number, messages in enumerate(together(work)):
        assert len(messages) == 20 and all(f"index {10 + number} " in message for message in messages)
