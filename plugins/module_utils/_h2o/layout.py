"""The service's paths on a host. It is named `h2o3` because Debian's `h2o` is a web server."""

from pathlib import Path

SERVICE = "h2o3"
UNIT = Path(f"/etc/systemd/system/{SERVICE}.service")
DATA = Path(f"/var/lib/{SERVICE}")

SERVER = Path(f"/etc/{SERVICE}/server")
CLIENT = Path(f"/etc/{SERVICE}/client")

CREDENTIALS = SERVER / "credentials.json"
CREDENTIALS_FORMAT = 1

# The SHA-256 of each managed file, and the node's `NodeRecord`. Users may keep other files in SERVER and CLIENT.
MANIFEST = Path(f"/etc/{SERVICE}/manifest.json")
MANIFEST_FORMAT = 1

# On the JVM's command line, it identifies the configuration that a running node has read.
CONFIGURATION_ID_FLAG = "-Dgpufleet.configuration="
