"""Holding back Ctrl-C and SIGTERM until training has reached a checkpoint."""

import signal
import threading
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Held:
    """Within its block, the first of either signal is only noted; a second one acts at once.

    Attributes:
        signal: The number of the signal that is waiting, or 0.
    """

    def __init__(self) -> None:
        self.signal = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: Any) -> None:
        self.release(self.signal)

    def release(self, number: int) -> None:
        """Stops holding, and lets a signal do what it would have done. 0 is no signal."""
        self.signal = 0
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        if number:
            signal.raise_signal(number)

    def _note(self, number: int, _: Any) -> None:
        if self.signal:
            self.release(number)
        else:
            self.signal = number
