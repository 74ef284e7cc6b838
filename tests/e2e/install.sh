#!/bin/bash
# Installs or upgrades the chart as the tests need it: one replica, on a node that they never disturb.
#
#   E2E_STORE_IMAGE=DEFAULT install.sh IMAGE NODE [CHART]
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../cluster/shell.sh"
(($# == 2 || $# == 3)) || usage "$0"

# Any other chart is a release's, whose operator may lack this flag.
shorter=(--set 'extraArgs={--unexplained-tenant-timeout=20s}')
(($# == 2)) || shorter=()

# Disk tiers need host paths, so the store namespace cannot enforce Pod Security restricted here.
helm upgrade --install kvcache-operator "${3:-$ROOT/manifests/chart}" -n kvcache-system --create-namespace \
	--set-string "image.repository=${1%:*},image.tag=${1##*:},nodeSelector.kubernetes\\.io/hostname=$2" \
	--set-string "store.defaultImage=$E2E_STORE_IMAGE" "${shorter[@]}" --set replicas=1,logFormat=text,store.podSecurity=privileged \
	--force-conflicts --history-max 2 >/dev/null
if ! kubectl -n kvcache-system rollout status deployment/kvcache-operator --timeout 2m >/dev/null; then
	kubectl -n kvcache-system describe pods >&2
	kubectl -n kvcache-system logs -l app.kubernetes.io/name=kvcache-operator --tail 15 >&2
	die "the operator did not start"
fi
# Until it has gone, the operator of an earlier run may still hold the Lease.
one_operator() { (($(kubectl -n kvcache-system get pods -l app.kubernetes.io/name=kvcache-operator -o name | wc -l) == 1)); }
await 60 "the earlier operator to stop" one_operator
