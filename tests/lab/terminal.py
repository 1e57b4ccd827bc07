"""Run a command on a pty, and work out what a terminal would show."""

import os
import pty
import re
import subprocess
import termios


def run_on_pty(argv, on_output, columns=100, **popen_options):
    """Return all that `argv` wrote to its terminal. `on_output` gets the output so far after each read."""
    primary, secondary = pty.openpty()
    termios.tcsetwinsize(secondary, (24, columns))
    output = b""
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=secondary, stderr=secondary, **popen_options):
        os.close(secondary)
        try:
            while chunk := os.read(primary, 65536):
                output += chunk
                on_output(output.decode(errors="replace"))
        except OSError:  # EIO: every writer has exited
            pass
    os.close(primary)
    return output.decode()


def render_screen(output):
    """Return the lines that remain after carriage returns and erase sequences have taken effect."""
    lines = []
    for raw_line in output.split("\n"):
        line, column = "", 0
        for token in re.findall(r"\x1b\[[\d;?]*\w|\r|[^\x1b\r]+", raw_line):
            if token == "\r":
                column = 0
            elif token == "\x1b[K":
                line = line[:column]
            elif not token.startswith("\x1b"):
                line, column = line[:column] + token + line[column + len(token) :], column + len(token)
        lines.append(line.rstrip())
    return lines
