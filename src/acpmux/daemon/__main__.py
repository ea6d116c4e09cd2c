"""The program that a client runs to start the daemon in the background.

The daemon closes its stdout when it is ready. If it cannot start, it first writes the error there as JSON.
"""

import os
import sys

if os.fork():  # the parent exits, so that the daemon is not the child of a long-lived client
    os._exit(0)

from acpmux.daemon.startup import run_in_background

run_in_background(use_login_shell="--login-shell" in sys.argv)
