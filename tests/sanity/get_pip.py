"""Installs the pip that ansible-test asks for from the package index, in place of the get-pip it would download."""

import subprocess
import sys

pins = [word for word in sys.argv[1:] if "==" in word]
subprocess.check_call([sys.executable, "-m", "ensurepip"])
subprocess.check_call([sys.executable, "-m", "pip", "install", "--quiet", *pins])
