import io
import logging
import threading

import pytest

from lightning_gdyn.runtime import progress


class Watched(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def write(self, text):
        if "Counting" in text:
            self.written.set()
        return super().write(text)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_slow_step_is_named_and_a_quick_one_is_not(is_terminal, monkeypatch, caplog):
    monkeypatch.setattr("sys.stderr", output := Watched(is_terminal))
    monkeypatch.setattr(progress.log, "handlers", [logging.StreamHandler(output)])
    caplog.set_level(logging.INFO, progress.log.name)
    with progress.step("Counting"):
        pass
    assert not output.getvalue()
    for name in ("SHOWN_AFTER", "LOGGED_AFTER", "TICK"):
        monkeypatch.setattr(progress, name, 0.01)
    with progress.step("Counting"):
        assert output.written.wait(20)
    assert ("so far" in output.getvalue()) != is_terminal
