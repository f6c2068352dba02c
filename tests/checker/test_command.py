import json
import os
import signal
import subprocess
import sys
import time

import pytest

from shapedtensor.checker.cli import main

RIGHT = 'def right(x: Float[T, "b d"]) -> Float[T, "d b"]:\n    y = x.t()\n    return y\n'
WRONG = 'def wrong(x: Float[T, "b d"]) -> Float[T, "d b"]:\n    return x\n'
DOUBTFUL = 'def doubtful(x: Float[T, "b d"]) -> Float[T, "b d"]:\n    return x.softmax(0)\n'


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def test_a_project_with_every_kind_of_file(tmp_path, header, capfd):
    crash = 'def crash(x: Float[T, "n"]):\n    import os; os._exit(3)\n'
    write(
        tmp_path,
        {
            "a/pyproject.toml": "",
            "a/src/space/inner/base.py": header,
            "a/src/space/inner/absolute.py": "from space.inner.base import *\n" + RIGHT,
            "a/src/space/inner/relative.py": "from ..inner.base import *\n" + RIGHT,
            "b/package/__init__.py": header + RIGHT,
            "b/package/model.py": "from . import *\n" + WRONG,
            "c/package/model.py": "from .other import *\n" + RIGHT,
            "c/package/other.py": header,
            "d é/größe 1.py": "\ufeff" + (header + "# é\n" + RIGHT).replace("\n", "\r\n"),
            "d é/random.py": header + "import os; print('noise'); os.write(1, b'noise')\n" + crash + RIGHT,
            "e/exits.py": "import sys\nsys.exit(0)\n",
            "e/syntax.py": "\n\ndef f(:\n",
            "e/setup.py": "raise SystemExit",
            ".hidden/x.py": "raise SystemExit",
        },
    )
    assert main(["check", str(tmp_path), "--format", "json", "--timeout", "600"]) == 2
    reports = json.loads(capfd.readouterr().out)
    assert [(os.path.basename(item["file"]), item["function"], item["verdict"]) for item in reports] == [
        ("absolute.py", "right", "symbolic"),
        ("relative.py", "right", "symbolic"),
        ("__init__.py", "right", "symbolic"),
        ("model.py", "wrong", "error"),
        ("model.py", "right", "symbolic"),
        ("größe 1.py", "right", "symbolic"),
        ("random.py", "crash", "skipped"),
        ("random.py", "right", "symbolic"),
        ("exits.py", "<module>", "error"),
        ("syntax.py", "<module>", "error"),
    ]
    assert list(reports[0]) == ["function", "file", "line", "verdict", "findings", "locals"]
    assert reports[0]["locals"][-1] == {"name": "y", "line": 3, "shape": "f32[d, b]"}
    assert [(item["findings"][0]["code"], item["findings"][0]["line"]) for item in reports[-2:]] == [
        ("import", 2),
        ("import", 3),
    ]


@pytest.mark.parametrize(
    ("source", "options", "status"), [(DOUBTFUL, [], 0), (DOUBTFUL, ["--strict"], 1), (WRONG, [], 1)]
)
def test_exit_status_and_text(tmp_path, header, capfd, source, options, status):
    write(tmp_path, {"model.py": header + RIGHT + source})
    assert main(["check", str(tmp_path / "model.py"), "--shapes", "--timeout", "600", *options]) == status
    output = capfd.readouterr().out
    assert "y = x.t()  # y: f32[d, b]" in output
    assert f"model.py:{header.count(chr(10)) + 5}: {'error[return]' if source == WRONG else 'warning['}" in output


def test_control_characters_are_spelt_out(tmp_path, header, capfd):
    source = 'def f(x: Float[T, "n"]):\n    raise ValueError("\\x1b[2J")  # \x1b[31m é\n'
    write(tmp_path, {"\x1b[1m\n.py": header + source})
    main(["check", str(tmp_path), "--shapes", "--timeout", "600"])
    output = capfd.readouterr().out
    assert "\x1b" not in output and all(text in output for text in (r"\x1b[1m\n.py", r"\x1b[2J", r"\x1b[31m é"))


@pytest.mark.parametrize("arguments", [[], ["check"], ["check", "missing.py"], ["check", ".", "--timeout", "0"]])
def test_bad_usage(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_a_hang_that_ignores_the_alarm_is_killed(tmp_path, header, capfd, monkeypatch):
    monkeypatch.setattr("shapedtensor.checker.supervisor._GRACE_SECONDS", 0.1)
    monkeypatch.setattr("shapedtensor.checker.supervisor._LEAST_IMPORT_SECONDS", 600)
    body = "import signal, time; signal.signal(signal.SIGALRM, signal.SIG_IGN); time.sleep(1000)"
    write(tmp_path, {"model.py": f'{header}def f(x: Float[T, "n"]):\n    {body}\n'})
    assert main(["check", str(tmp_path), "--strict", "--timeout", "1"]) == 1
    assert "note[timeout]" in capfd.readouterr().out


def test_the_server_names_the_missing_extra(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "shapedtensor.checker.server", raising=False)
    monkeypatch.setitem(sys.modules, "lsprotocol", None)
    assert main(["lsp"]) == 2
    assert 'pip install ".[lsp]"' in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="uses signals and a named pipe")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process(tmp_path, stop):
    os.mkfifo(pipe := tmp_path / "pipe")
    write(tmp_path, {"model.py": f"import time\nheld = open({str(pipe)!r}, 'w')\ntime.sleep(1000)\n"})
    command = [sys.executable, "-m", "shapedtensor", "check", str(tmp_path), "--timeout", "600"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore) as process, pipe.open() as held:
        started = time.monotonic()
        process.send_signal(stop)
        assert held.read() == ""  # the worker has closed its end
        assert time.monotonic() - started < 500
        assert process.communicate()[1] == b""
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)


def test_pytest_makes_each_function_an_item(tmp_path, header):
    skipped = 'def vague(x: Float[T, "n"], y):\n    return x\n'
    write(tmp_path, {"model.py": header + RIGHT + WRONG + DOUBTFUL + skipped, "test_it.py": "def test_it(): pass\n"})
    command = [sys.executable, "-m", "pytest", "--check-shapes", "-q", "-p", "no:cacheprovider"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "FAILED model.py::wrong" in output
    assert "[batch-mixing]" in output
    assert "1 failed, 3 passed, 1 skipped" in output


def test_the_pytest_plugin_costs_nothing_until_it_is_used():
    subprocess.run(
        [sys.executable, "-c", "import sys, pytest_shapedtensor; assert 'jax' not in sys.modules"], check=True
    )
