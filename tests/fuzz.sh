#!/usr/bin/env bash
# Runs every fuzz target for the given time each. go test takes only one at a time.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

duration=${1:?usage: tests/fuzz.sh DURATION}
targets=$(grep -roE --include='*_test.go' --exclude-dir='.?*' '^func Fuzz\w+' .) || {
	echo "fuzz.sh: found no fuzz target" >&2
	exit 1
}
while IFS=: read -r file declaration; do
	target=${declaration#func }
	echo "== $target in $(dirname "$file")"
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$duration" "$(dirname "$file")"
done <<<"$targets"
