"""Starts the command line, the terminal UI, the daemon or the demo, and imports only that one."""

import gc
import os
import signal
import sys
import time

_INTERRUPTED = 130
_REPEAT_SECONDS = 1


def _ignore_quick_repeats() -> None:
    """A second Ctrl-C would cut short the clean-up of the first, and the message that says how to go on."""
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _REPEAT_SECONDS
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is for a script's background job
        signal.signal(signal.SIGINT, interrupt)


def _daemon(use_login_shell: bool) -> None:
    from acpmux.daemon.startup import run

    run(use_login_shell=use_login_shell)


def _demo() -> None:
    from acpmux.testing.demo import run

    run()


def _tui(chat_id: str | None) -> None:
    from acpmux.tui.main import run

    run(chat_id)


def main() -> None:
    try:
        _ignore_quick_repeats()
        from acpmux.cli.command import Programs
        from acpmux.cli.main import run

        code = run(sys.argv[1:], Programs(_daemon, _demo, _tui))
        gc.freeze()  # or Python would look through every object on its way out
        sys.exit(code)
    except KeyboardInterrupt:  # before the command began, or while its output could not be written
        os._exit(_INTERRUPTED)


if __name__ == "__main__":
    main()
