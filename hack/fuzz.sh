#!/usr/bin/env bash
# Runs every fuzz test for a time (default 10m), each with one worker, and JOBS of
# them at once (default: one for each CPU). Go saves what fails under testdata/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."

# fuzz TIME FILE:NAME
fuzz() {
  local output status=0
  output=$(go test "./$(dirname "${2%:*}")" -run '^$' -fuzz "^${2#*:}\$" -fuzztime "$1" -fuzzminimizetime 2s -parallel 1 2>&1) || status=1
  if ((status)); then echo "$output"; else echo "${2#*:}: $(grep -o 'execs: [0-9]*' <<<"$output" | tail -n 1)"; fi
  return "$status"
}
export -f fuzz

git grep -oE '^func Fuzz\w+' -- '*_test.go' | sed 's/func //' |
  xargs -P "${JOBS:-$(getconf _NPROCESSORS_ONLN)}" -n 1 bash -c 'fuzz "$@"' bash "${1:-10m}"
