#!/bin/sh
# reference.sh [--check]: generate docs/reference/collection with antsibull-docs, or fail if that would change it.
set -eu
cd "$(dirname "$0")/.."
reference_directory=docs/reference/collection
output_directory=$(mktemp -d)
trap 'rm -r "$output_directory"' EXIT

ANSIBLE_COLLECTIONS_PATH=collections antsibull-docs collection gpufleet.stack --use-current --fail-on-error \
    --squash-hierarchy --output-format simplified-rst --no-add-antsibull-docs-version --dest-dir "$output_directory"

if [ "${1-}" != --check ]; then
    mkdir -p $reference_directory
    rm -f $reference_directory/*.rst
    cp "$output_directory"/*.rst $reference_directory
elif ! diff --recursive --brief $reference_directory "$output_directory"; then
    echo "$reference_directory is out of date. Run: make docs" >&2
    exit 1
fi
