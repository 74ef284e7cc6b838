#!/usr/bin/env bash
# Unpacks the source of a release from git's history, and prints its folder.
#
#   release.sh [FORMAT]   the release that stored that format version; by default the last
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/cluster/shell.sh"

readonly RELEASES=([1]=01a441a [2]=95086b8)
readonly RELEASE=${RELEASES[${1:--1}]:?no release has that format version}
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
