import json
import platform
import sys

print(json.dumps({"summary": f"{sys.executable} is Python {platform.python_version()} on {platform.machine()}"}))
