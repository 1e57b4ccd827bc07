#!/bin/sh
# galaxy-import.sh DIRECTORY: build the collection in DIRECTORY, and fail unless galaxy-importer accepts it silently.
set -eu
temp_directory=$(mktemp -d)
trap 'rm -r "$temp_directory"' EXIT
ansible-galaxy collection build "$1" --output-path "$temp_directory"
cd "$temp_directory"

# The importer logs ansible-lint's findings as warnings, and exits with 0 even with --fail-on-error.
status=0
python -m galaxy_importer.main --fail-on-error ./*.tar.gz >import.log || status=$?
grep -v '^Loading ' import.log
if [ $status != 0 ] || grep -Eq '^(WARNING|ERROR|CRITICAL)' import.log; then
    echo "galaxy-importer reported the warnings or errors above." >&2
    exit 1
fi
