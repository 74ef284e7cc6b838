#!/bin/bash
# A real multi-node Kubernetes cluster made of Linux namespaces: no Docker, registry or uplink.
#
#   cluster.sh up | ensure            control plane and $NODES nodes (default 3); ensure reuses a running one
#   cluster.sh down                   remove every process, cgroup and file that `up` made
#   cluster.sh running                succeed if every machine is up
#   cluster.sh env                    eval this: KUBECONFIG and a kubectl and helm that reach the cluster
#   cluster.sh exec CMD...            run CMD on the cluster's network (a test binary, an operator, curl)
#   cluster.sh load-image TAR...      import into every running node
#   cluster.sh stop-node N | start-node N     power off (no FIN or RST escapes) and on
#   cluster.sh cut-node N | heal-node N       unplug the cable; the node keeps running
#   cluster.sh stall-api SECONDS      freeze the API server for that long
#   cluster.sh enforce-policies on|off        whether NetworkPolicies take effect; off at first
#   cluster.sh node-exec N CMD...     run CMD inside node N (ctr, iptables-save, kill)
#
# N is a node's number or name. $STATE (default .cache/cluster) holds the cluster; each value is a
# cluster of its own. AUDIT=1 logs the requests of service accounts to $STATE/cp/log/audit.log.
# IP_FAMILY=IPv6 makes a cluster without IPv4.
set -euo pipefail

# Each "machine" is one process tree in its own pid, net, mount, uts, ipc and cgroup namespaces.
# Killing its PID 1 makes the kernel end its processes and drop its mounts, links and rules.
# The LAN is a bridge inside the control plane's namespace. No machine has a default route.

SELF=$(readlink -f "$0")
HERE=${SELF%/*}
# shellcheck source=tests/cluster/shell.sh
. "$HERE/shell.sh"

STATE=$(realpath -m "${STATE:-$ROOT/.cache/cluster}")
NODES=${NODES:-3}
AUDIT=${AUDIT:-0}
# Elections run on timers of a few seconds, so the cluster must outweigh a compiler on the same host.
CPU_SHARES=${CPU_SHARES:-20480}
export PATH=$K8S/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH

PKI=$STATE/pki
CGROUP=nsk8s-$(printf %s "$STATE" | sha256sum | cut -c1-8)

node_list() { seq "$(cat "$STATE/nodes")"; }
need_node() { [[ $1 =~ ^(node)?[1-9]$ && -d $STATE/node${1#node} ]] || die "no such node: $1"; }
kc() { on_net cp kubectl --kubeconfig "$PKI/admin.conf" --cache-dir "$STATE/cache" "$@"; }

# shellcheck source=tests/cluster/addresses.sh
. "$HERE/addresses.sh"
# shellcheck source=tests/images/archive.sh
. "$ROOT/tests/images/archive.sh"
# shellcheck source=tests/cluster/cgroups.sh
. "$HERE/cgroups.sh"
# shellcheck source=tests/cluster/machine.sh
. "$HERE/machine.sh"
# shellcheck source=tests/cluster/daemons.sh
. "$HERE/daemons.sh"
# shellcheck source=tests/cluster/configure.sh
. "$HERE/configure.sh"
# shellcheck source=tests/cluster/load.sh
. "$HERE/load.sh"
# shellcheck source=tests/cluster/nodes.sh
. "$HERE/nodes.sh"
# shellcheck source=tests/cluster/lifecycle.sh
. "$HERE/lifecycle.sh"

declare -F "cmd_${1:-}" >/dev/null || usage "$SELF"
"cmd_$1" "${@:2}"
