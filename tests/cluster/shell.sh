# shellcheck shell=bash
# Paths, progress lines and waiting, for every script under tests/.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=$(realpath -m "${KVCACHE_CACHE:-$ROOT/.cache}")
KUBERNETES_VERSION=1.34.3 KUBE_ROUTER_VERSION=2.1.0
export K8S=$CACHE/cluster-$KUBERNETES_VERSION ROUTER=$CACHE/kube-router-$KUBE_ROUTER_VERSION

say() { printf '[%3ss] %s\n' "$SECONDS" "$*" >&2; }
die() { say "error: $*"; exit 1; }

await() { # SECONDS WHAT CMD...
	local end=$((SECONDS + $1)) what=$2 output
	shift 2
	until output=$("$@" 2>&1); do
		((SECONDS < end)) || die "timed out waiting for $what${STATE:+ (logs: $STATE/*/log)}${output:+: $output}"
		sleep 0.25
	done
}

# usage prints the comment that opens a script.
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$1" >&2; exit 2; }

conda_create() { # PREFIX PACKAGE...
	command -v micromamba >/dev/null || die "needs micromamba on PATH, to install ${*:2}"
	rm -rf "$1"
	micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}
