"""What every command shares."""

import io
import sys
import warnings

import pytest

from refvarnorm.commands import guarded


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("cp1252", "-1 >= lambda <= inf 2× R² é <greek small letter rho>"),
        ("ascii", "-1 >= lambda <= inf 2x R^2 <latin small letter e with acute> <greek small letter rho>"),
        ("utf-8", "−1 ≥ λ ≤ ∞ 2× R² é ρ"),
    ],
)
@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_every_sign_can_be_read(encoding, expected, name, monkeypatch):
    monkeypatch.setattr(sys, name, stream := io.TextIOWrapper(io.BytesIO(), encoding))
    assert guarded(lambda: print("−1 ≥ λ ≤ ∞ 2× R² é ρ", end="", file=stream, flush=True)) == 0
    assert stream.buffer.getvalue().decode(encoding) == expected


def test_a_user_warning_is_one_plain_line(capsys):
    assert guarded(lambda: warnings.warn("assumed 10 classes\nand bytes", UserWarning, stacklevel=1)) == 0
    assert capsys.readouterr().err == "note: assumed 10 classes and bytes\n"
    with pytest.warns(FutureWarning, match="as usual"):
        guarded(lambda: warnings.warn("as usual", FutureWarning, stacklevel=1))
