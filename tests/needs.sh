#!/usr/bin/env bash
# Names at once all that this machine lacks, of what the scripts do not fetch themselves.
#
#   tests/needs.sh test|namespace|kind|existing     the unit tests, or a suite on that kind of cluster
set -euo pipefail

missing=()

have() { command -v "$1" >/dev/null; }
need() { have "$1" || missing+=("$1: $2"); }

need_for_images() {
	need micromamba "it installs the store's Python and libraries, and the cluster's programs"
	need dpkg-query "the store's test image is assembled on Debian or Ubuntu"
}

need go "install Go 1.26"
need flock "install util-linux"
case ${1:-} in
test)
	need python3 "the guard's tests need Python 3.10 or later"
	have micromamba || need curl "install curl, or micromamba"
	[[ -z ${RACE--race} ]] || need "${CC:-gcc}" "install a C compiler for the race detector, or run make test RACE="
	;;
namespace)
	need_for_images
	((EUID == 0)) || missing+=("root: the namespace cluster needs it; with a Docker engine, kind is used instead")
	;;
kind | existing) need_for_images ;;
*)
	echo "usage: $0 test|namespace|kind|existing" >&2
	exit 2
	;;
esac

((${#missing[@]})) || exit 0
echo "This machine lacks:" >&2
printf '  %s\n' "${missing[@]}" >&2
exit 1
