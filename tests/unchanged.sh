#!/usr/bin/env bash
# Runs a command and fails if it changed the work tree. Uncommitted edits made before it do not count.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

snapshot() {
	GIT_INDEX_FILE=$scratch/index git add --all
	GIT_INDEX_FILE=$scratch/index git write-tree
}

before=$(snapshot)
"$@"
if ! git --no-pager diff --stat --exit-code "$before" "$(snapshot)"; then
	echo "These files were out of date. They are now regenerated: commit them." >&2
	exit 1
fi
