# shellcheck shell=bash
# Run each argument as a shell command, as conda_env runs its `verify` commands.
cd / || exit
for command in "$@"; do
    bash -c "$command" >&2 || {
        status=$?
        echo "\`$command\` failed" >&2
        exit "$status"
    }
done
echo "{\"summary\": \"$# command(s) passed\"}"
