#!/bin/bash
# The commands of cluster.sh, on kind. It needs a Docker engine, and fetches kind, kubectl and Helm.
#
#   kind.sh ensure | running | down | env | exec CMD... | load-image TAR...
#   kind.sh cut-node NODE | heal-node NODE | node-exec NODE CMD... | stall-api SECONDS | enforce-policies on|off
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/shell.sh"

STATE=$(realpath -m "${STATE:-$ROOT/.cache/cluster}")
NAME=kvcache-${STATE##*/}
export KUBECONFIG=$STATE.kubeconfig PATH=$CACHE/bin:$PATH

cmd_running() { kind get clusters 2>/dev/null | grep -qx "$NAME"; }
cmd_down() { kind delete cluster --name "$NAME" && rm -f "$KUBECONFIG"; }
cmd_env() { printf 'export KUBECONFIG=%q PATH=%q:"%s"\n' "$KUBECONFIG" "$CACHE/bin" "\$PATH"; }
cmd_exec() { exec "$@"; }
cmd_enforce-policies() { :; } # kind's network plugin always does.
cmd_node-exec() { docker exec "$@"; }

cmd_ensure() {
	"$ROOT/tests/tools.sh" kind helm >/dev/null
	cmd_running || kind create cluster --name "$NAME" --image "docker.io/kindest/node:v$KUBERNETES_VERSION" --wait 3m --config - <<-E
		kind: Cluster
		apiVersion: kind.x-k8s.io/v1alpha4
		nodes: [{role: control-plane}, {role: worker}, {role: worker}, {role: worker}]
	E
}

cmd_load-image() {
	local tar
	for tar; do kind load image-archive --name "$NAME" "$tar"; done
}

cmd_cut-node() { docker exec "$1" sh -c 'iptables -t raw -I PREROUTING -i eth0 -j DROP; iptables -t mangle -I POSTROUTING -o eth0 -j DROP'; }
cmd_heal-node() { docker exec "$1" sh -c 'iptables -t raw -D PREROUTING -i eth0 -j DROP; iptables -t mangle -D POSTROUTING -o eth0 -j DROP'; }

cmd_stall-api() {
	local pid
	pid=$(docker exec "$NAME-control-plane" pidof kube-apiserver)
	docker exec "$NAME-control-plane" sh -c "kill -STOP $pid && sleep $1; kill -CONT $pid"
}

declare -F "cmd_${1:-}" >/dev/null || usage "$0"
"cmd_$1" "${@:2}"
