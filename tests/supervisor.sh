#!/bin/bash
# Runs the tests of the supervisor and the mover on the real store, as plain processes in a network namespace of their own. Needs root, and no cluster.
#
#   supervisor.sh e2e|chaos|bench [TEST FLAGS...]
#
#   RUN=regexp      only the tests that match
#   MOONCAKE=0.3.x  the release of the store; by default 0.3.14
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/cluster/shell.sh"
# shellcheck source=tests/cluster/debian.sh
. "$ROOT/tests/cluster/debian.sh"

case ${1:-} in
e2e) if [[ ${MOONCAKE:-} == 0.3.1[23]* ]]; then tests='TestReal|TestSnapshot'; else tests='TestReal|TestLog'; fi ;;
chaos) tests='TestKills|TestMoves' ;;
bench) tests='TestLogGrowth|TestMoverMemory' ;;
*) usage "$0" ;;
esac
((EUID == 0)) || die "needs root, to make a network namespace"
need_packages iproute2

archive=$("$ROOT/tests/images/build.sh" store "${MOONCAKE:-0.3.14}")
files=$(mktemp -d)
trap 'rm -rf "$files"' EXIT
tar -C "$files" -xf "${archive%.tar}.layer"
mkdir -p "$files"/{dev,proc,out} "$ROOT/out"
say "compiling cmd/kvcache-supervisor"
cd "$ROOT"
export CGO_ENABLED=0
go test -c -trimpath -vet=off -tags "$1" -o "$files/test" ./cmd/kvcache-supervisor
go build -trimpath -o "$files/" ./cmd/kvcache-etcd

# Every process and mount ends with these namespaces.
# shellcheck disable=SC2016 # The inner shell expands them.
unshare --net --mount --pid --fork --kill-child bash -ec '
	ip link set lo up
	mount -t proc proc "$0/proc"
	mount --rbind /dev "$0/dev"
	mount --bind out "$0/out"
	chroot "$0" env PATH=/usr/local/bin:/usr/bin:/bin TMPDIR=/tmp BENCH_JSON=/out/bench.json /test "$@"
	exit' "$files" -test.v -test.run "${RUN:-$tests}" -test.parallel "$([[ $1 == chaos ]] && echo 20 || echo 8)" -test.timeout 0 "${@:2}"
say "passed"
