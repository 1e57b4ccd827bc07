#!/bin/sh
# stage.sh TARGET: run a make target with its output in a log. Print its time, and the log's end if it fails.
log=build/logs/$1.log
mkdir -p build/logs
start=$(date +%s)
if MAKEFLAGS='' make "$1" </dev/null >"$log" 2>&1; then result=passed; else result=FAILED; fi
[ $result = passed ] || tail -n 150 "$log"
grep -E '^=+ .* (passed|failed).* =+$' "$log" || true  # pytest's closing line
printf '%-20s %s in %4d s  %s\n' "$1" $result $(($(date +%s) - start)) "$log"
[ $result = passed ]
