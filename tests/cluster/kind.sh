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

nodes() { kind get nodes --name "$NAME"; }

# A failed cluster is removed, so that the next run does not take it for a whole one. Its logs stay.
create() {
	kind create cluster --name "$NAME" --image "docker.io/kindest/node:v$KUBERNETES_VERSION" --wait 3m --retain --config - <<-E && return
		kind: Cluster
		apiVersion: kind.x-k8s.io/v1alpha4
		nodes: [{role: control-plane}, {role: worker}, {role: worker}, {role: worker}]
	E
	kind export logs --name "$NAME" "$STATE.logs" || :
	cmd_down
	die "kind could not make the cluster; its logs are in $STATE.logs"
}

cmd_ensure() {
	local node
	"$ROOT/tests/tools.sh" kind helm >/dev/null
	cmd_running || create
	for node in $(nodes); do cmd_heal-node "$node"; done
}

# A node keeps the manifest of each archive that it has loaded, so an unchanged one is skipped.
cmd_load-image() {
	local tar node record manifest
	for tar; do
		manifest=$(tar -xOf "$tar" manifest.json) record=/var/lib/kvcache-loaded-${tar##*/}
		for node in $(nodes); do
			[[ $(docker exec "$node" cat "$record" 2>/dev/null) != "$manifest" ]] || continue
			kind load image-archive --name "$NAME" --nodes "$node" "$tar"
			docker exec -i "$node" tee "$record" <<<"$manifest" >/dev/null
		done
	done
}

CUTS=("raw PREROUTING -i" "mangle POSTROUTING -o")

# set_cut adds or deletes each rule, unless that has been done.
set_cut() { # NODE -I|-D
	local cut table chain direction present
	for cut in "${CUTS[@]}"; do
		read -r table chain direction <<<"$cut"
		present=-I
		docker exec "$1" iptables -t "$table" -C "$chain" "$direction" eth0 -j DROP 2>/dev/null || present=-D
		[[ $present == "$2" ]] || docker exec "$1" iptables -t "$table" "$2" "$chain" "$direction" eth0 -j DROP
	done
}

need_node() { nodes | grep -xF -- "$1" >/dev/null || die "no such node: $1"; }
cmd_cut-node() { need_node "${1:-}" && set_cut "$1" -I; }
cmd_heal-node() { need_node "${1:-}" && set_cut "$1" -D; }

cmd_stall-api() {
	local pid
	pid=$(docker exec "$NAME-control-plane" pidof kube-apiserver)
	docker exec "$NAME-control-plane" sh -c "kill -STOP $pid && sleep $1; kill -CONT $pid"
}

declare -F "cmd_${1:-}" >/dev/null || usage "$0"
"cmd_$1" "${@:2}"
