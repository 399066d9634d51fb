"""A command that is stopped says so in one line, leaves no process behind, and carries on later."""

import os
import re
import signal

import pytest
from support import start, wait_for

from refvarnorm import _cli

SINE = "--width 8 --depths 1 2 --activations relu --ks 0.5 1 --refine 0 --sweep-ks 1 --lams 1e-3".split()  # noqa: SIM905
SCRIPT = "import sys\nfrom refvarnorm._cli import main\nsys.exit(main())\n"  # as pip writes it


def listen():
    """The tests may run as a background job, which ignores Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 143), (os.kill, signal.SIGKILL, -9)],
    ids=["SIGINT", "SIGTERM", "SIGKILL"],
)
def test_a_stopped_sweep_carries_on(send, number, status, tmp_path, monkeypatch, capsys):
    """It runs beside a user's own modules that have the names of ours, which the workers must not take."""
    (tmp_path / "figures.py").write_text("raise SystemExit('the wrong figures')")
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "__init__.py").write_text("raise SystemExit('the wrong experiments')")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "refvarnorm").write_text(SCRIPT)
    out = tmp_path / "out"
    arguments = ["sine", *SINE, "--steps", "4000", "--out", str(out)]

    process = start("bin/refvarnorm", *arguments, "--jobs", 2, cwd=tmp_path, preexec_fn=listen)
    wait_for(lambda: any(out.glob("runs/*.json")) or process.poll() is not None)
    send(process.pid, number)
    # The pipe closes only when every worker and resource tracker has ended too.
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == status, errors
    assert "resource_tracker" not in errors
    if number != signal.SIGKILL:
        lines = [line for line in errors.splitlines() if line.strip() and "%|" not in line]
        assert lines == ["interrupted: finished runs are saved, and the same command carries on"]

    assert _cli.main(["figures", str(out)]) == 2
    assert "unfinished; to finish it, run python -m experiments.sine --width 8" in capsys.readouterr().err
    saved = len(list(out.glob("runs/*.json")))
    monkeypatch.setattr("figures.output.publish", lambda *_: None)
    assert _cli.main([*arguments, "--jobs", "1"]) == 0
    total, trained = map(int, re.match(r"(\d+) runs: (\d+) trained", capsys.readouterr().out).groups())
    assert 0 < trained == total - saved


@pytest.mark.parametrize("module", ["experiments.sine", "experiments.mnist", "experiments.tables", "figures"])
def test_ctrl_c_during_the_imports_is_one_line(module, tmp_path):
    """The command finds this NumPy first, and is interrupted as it imports it."""
    (tmp_path / "numpy.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)")
    process = start("-m", module, cwd=tmp_path, preexec_fn=listen)
    assert process.communicate(timeout=60)[1] == "interrupted\n" and process.returncode == 130
