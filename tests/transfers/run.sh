#!/bin/bash
# Runs the real store's processes in network namespaces of their own, with faults between them. Needs root, and no cluster.
#
#   run.sh [transfers|chaos] [TEST FLAGS...]
#
#   RUN=regexp      only the tests that match
#   MOONCAKE=0.3.x  another release of the store
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../cluster/shell.sh"
# shellcheck source=tests/cluster/debian.sh
. "$ROOT/tests/cluster/debian.sh"

suite=${1:-transfers}
[[ $suite == transfers || $suite == chaos ]] || usage "$0"
((EUID == 0)) || die "needs root, to make network namespaces"
need_packages iproute2 iptables

archive=$("$ROOT/tests/images/build.sh" store)
TRANSFERS_ROOT=$(mktemp -d)
export TRANSFERS_ROOT
trap 'rm -rf "$TRANSFERS_ROOT"' EXIT
tar -C "$TRANSFERS_ROOT" -xf "${archive%.tar}.layer"
mkdir -p "$TRANSFERS_ROOT"/{dev,proc}
say "compiling tests/transfers"
(cd "$ROOT" && go test -c -vet=off -tags "$suite" -o "$TRANSFERS_ROOT/test" ./tests/transfers)

# Every process and mount ends with these namespaces.
# shellcheck disable=SC2016 # The inner shell expands them.
unshare --net --mount --pid --fork --kill-child --mount-proc bash -ec '
	mount -t proc proc "$TRANSFERS_ROOT/proc"
	mount --rbind /dev "$TRANSFERS_ROOT/dev"
	"$TRANSFERS_ROOT/test" "$@"' bash -test.v -test.run "${RUN:-}" -test.parallel 32 -test.timeout 0 "${@:2}"
say "passed"
