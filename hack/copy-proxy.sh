#!/usr/bin/env bash
# Copies package proxy into a module that takes no dependencies:
#
#   hack/copy-proxy.sh DIR IMPORT_PATH
#
# DIR gets finding.go, the licence and proxy/. IMPORT_PATH is DIR's own.
set -euo pipefail
(($# == 2)) || {
  echo "usage: $0 DIR IMPORT_PATH" >&2
  exit 2
}
from=$(dirname "$0")/..
mkdir -p "$1/proxy"
cp "$from/LICENSE" "$1"
for file in "$from/finding.go" "$from"/proxy/*.go; do
  [[ $file != *_test.go ]] || continue
  {
    # The line raises this file's language version above the module's.
    printf '//go:build go1.22\n\n'
    sed "s#\"github.com/clusterreach/clusterreach\"#clusterreach \"$2\"#" "$file"
  } >"$1/${file#"$from"/}"
done
