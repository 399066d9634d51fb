"""What every command shares."""

import io
import sys
import warnings
from pathlib import Path

import pytest
from support import DATA, network, python

import refvarnorm as rv
from refvarnorm import _cli
from refvarnorm.commands import Parser, guarded, note, print_data

NAME = "a\x1b[2J\x1b]0;title\x07\x9b\r\b\u202eé"
SHOWN = r"a\x1b[2J\x1b]0;title\x07\x9b\r\x08\u202eé"


def test_a_sign_that_the_terminal_lacks_is_no_error(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert guarded(lambda: print("2× λ", end="")) == 0
    assert stream.buffer.getvalue().decode("cp1252") == r"2× \u03bb"


def test_a_user_warning_is_one_plain_line(capsys):
    assert guarded(lambda: warnings.warn("assumed 10 classes\nand bytes", UserWarning, stacklevel=1)) == 0
    assert capsys.readouterr().err == "note: assumed 10 classes and bytes\n"
    with pytest.warns(FutureWarning, match="as usual"):
        guarded(lambda: warnings.warn("as usual", FutureWarning, stacklevel=1))


def test_control_characters_are_shown_as_text_wherever_they_are_printed(tmp_path, capsys):
    def command():
        print(NAME)
        note(NAME)
        warnings.warn(NAME, stacklevel=1)
        with pytest.raises(SystemExit):
            Parser().parse_args([NAME])
        raise ValueError(NAME)

    assert guarded(command) == 2
    rv.save(rv.Network(network(n_in=1).arrays, columns=[NAME]), tmp_path / "net.npz")
    assert _cli.main(["inspect", str(tmp_path / "net.npz")]) == 0
    printed = "".join(capsys.readouterr())
    assert printed.count(SHOWN) == 6 and printed.replace("\n", "").isprintable()


@pytest.mark.parametrize(("is_terminal", "expected"), [(False, NAME), (True, SHOWN)])
def test_data_are_changed_only_for_a_terminal(is_terminal, expected, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "utf-8"))
    stream.isatty = lambda: is_terminal
    assert guarded(lambda: print_data(io.StringIO(NAME))) == 0
    assert stream.buffer.getvalue().decode() == expected


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_output_to_a_full_disk_gets_one_line(capfd):
    script = "import sys; from refvarnorm._cli import main; sys.exit(main())"
    with open("/dev/full", "w") as full:
        done = python("-c", script, "inspect", DATA / "network-v1.npz", capture_output=False, stdout=full)
    assert (done.returncode, capfd.readouterr().err) == (2, "error: [Errno 28] No space left on device\n")


def test_inspect_describes_a_fitted_model(capsys):
    pytest.importorskip("sklearn")
    from refvarnorm.estimators import load_model

    path = DATA / "model-v1" / "model.npz"
    model = load_model(path)
    assert _cli.main(["inspect", str(path)]) == 0
    printed = capsys.readouterr().out
    assert "A fitted VariationClassifier of 4 columns\nClasses: high, low\n" in printed
    assert f"log loss: {model.held_out_loss_:.4g}." in printed
    assert f"prediction:\n  sold: {model.feature_importances_.max():.1%}\n" in printed
