import signal


def pytest_configure():
    """A cancelled run unwinds as after Ctrl-C, so that its hosts are removed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
