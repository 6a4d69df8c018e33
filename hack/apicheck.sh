#!/usr/bin/env bash
# Fails if a program that was written against the last release would break: by
# the Go API, or by the command's contract. hack/released names that release's
# commit. Until there is one it says "none", and the last commit stands in.
set -euo pipefail
cd "$(dirname "$0")/.."
source hack/tools.sh

released=${1:-$(<hack/released)}
[[ $released != none ]] || released=HEAD
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

GOBIN=$work go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261009195045-ca0d7ba23607
mkdir "$work/old"
git archive "$released" | tar -x -C "$work/old"
(cd "$work/old" && "$work/apidiff" -m -w "$work/old.api" "$module" 2>"$work/log") || die "$(<"$work/log")"
breaks=$("$work/apidiff" -m -incompatible "$work/old.api" "$module" 2>"$work/log") || die "$(<"$work/log")"
[[ -z $breaks ]] || die "these changes break the API of $released:"$'\n'"$breaks"

# Today's command must pass the contract as the release wrote it.
contract=internal/cli/contract_test.go
printf '{"Replace": {"%s": "%s"}}' "$PWD/$contract" "$work/old/$contract" >"$work/overlay.json"
go test -overlay "$work/overlay.json" -run '^TestContract$' ./internal/cli
