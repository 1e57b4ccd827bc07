"""Connect to this host's H2O: runpy.run_path("/etc/h2o3/client/connect.py")"""

import json
import os
import pwd

import h2o

CLIENT_DIRECTORY = "/etc/h2o3/client/"

with open(CLIENT_DIRECTORY + "node.json") as stream:
    node = json.load(stream)
settings = {"ip": node["ip"], "port": node["port"]}
if node["https"]:
    path = CLIENT_DIRECTORY + pwd.getpwuid(os.geteuid()).pw_name + ".login"
    if not os.path.exists(path):
        raise RuntimeError("You have no credentials for H2O. Ask to be listed in stack_h2o.users.")
    with open(path) as stream:
        settings.update(https=True, auth=tuple(stream.read().splitlines()))
    # An old client cannot verify a certificate. The address is this host's own.
    can_verify = "cacert" in h2o.connect.__code__.co_varnames
    certificate = CLIENT_DIRECTORY + "certificate.pem"
    settings.update({"cacert": certificate} if can_verify else {"verify_ssl_certificates": False})
os.environ["no_proxy"] = node["ip"] + "," + os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
h2o.connect(**settings)
