#!/usr/bin/env bash
# Unpacks the source of the last release from git's history, and prints its folder.
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/cluster/shell.sh"

readonly RELEASE=01a441a
source=$CACHE/release-$RELEASE
if [[ ! -d $source ]]; then
	git -C "$ROOT" cat-file -e "$RELEASE^{commit}" 2>/dev/null ||
		die "the release, commit $RELEASE, is not in this checkout; in a shallow clone, run: git fetch --unshallow"
	mkdir -p "$CACHE"
	unpacked=$(mktemp -d "$source.XXXX")
	git -C "$ROOT" archive "$RELEASE" | tar -x -C "$unpacked"
	mv -T "$unpacked" "$source"
fi
echo "$source"
