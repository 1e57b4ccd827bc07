#!/bin/sh
# system-packages.sh LIST: install the Debian packages in a list that this machine lacks.
set -eu
if [ "$(id -u)" != 0 ]; then
    echo "The lab's hosts are root's containers. Run this target as root; 'make lint unit sanity' needs no root." >&2
    exit 1
fi
sed 's/#.*//' "$1" | xargs -n1 | while read -r package; do
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || echo "$package"
done | DEBIAN_FRONTEND=noninteractive xargs --no-run-if-empty sh -c '
    apt-get update -qq  # one unreachable source must not stop the install
    apt-get install -qq --no-install-recommends "$@"' apt
