"""Names that users chose reach the terminal as text."""

import pytest

import shapedtensor as st

NAME, SPELT = "größe\x1b[2J\n", r"größe\x1b[2J\n"


def test_the_names_of_layers(capsys):
    model = st.nn.Sequential({NAME: st.nn.LayerNorm(2)})
    st.summary(model, st.ones(2))
    assert SPELT in capsys.readouterr().out and SPELT in repr(model)


def test_the_names_in_a_file(tmp_path):
    st.save({NAME: st.ones(1)}, tmp_path / "weights")
    assert list(st.load(tmp_path / "weights")) == [NAME]
    with pytest.raises(KeyError) as refusal:
        st.load(tmp_path / "weights", like=st.nn.ReLU())
    assert f"unexpected: {SPELT}" in str(refusal.value)
