#!/usr/bin/env bash
# Names at once all that this machine lacks, of what the scripts do not fetch themselves.
#
#   tests/needs.sh test|namespace|kind|existing     the unit tests, or a suite on that kind of cluster
set -euo pipefail

missing=()

have() { command -v "$1" >/dev/null; }
need() { have "$1" || missing+=("$1: $2"); }

need_for_images() {
	local supported='import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 13))'
	need jq "install jq"
	need dpkg-query "the store's test image is assembled on Debian or Ubuntu"
	/usr/bin/python3 -c "$supported" 2>/dev/null || missing+=("/usr/bin/python3, from 3.10 to 3.13: Mooncake has wheels for no other")
	((EUID != 0)) || return 0
	# Root installs these as they are needed.
	python3 -m pip --version >/dev/null 2>&1 || missing+=("pip: install python3-pip")
	for package in libibverbs1 libnuma1; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package: install it")
	done
}

need go "install Go 1.26"
need flock "install util-linux"
have micromamba || need curl "install curl, or micromamba"
case ${1:-} in
test) [[ -z ${RACE--race} ]] || need "${CC:-gcc}" "install a C compiler for the race detector, or run make test RACE=" ;;
namespace)
	need_for_images
	need micromamba "it installs the cluster's programs; with a Docker engine, kind is used instead"
	((EUID == 0)) || missing+=("root: the namespace cluster needs it; with a Docker engine, kind is used instead")
	grep -q '^[0-9]*:memory:' /proc/self/cgroup || missing+=("cgroup v1: the namespace cluster needs it; with a Docker engine, kind is used instead")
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
