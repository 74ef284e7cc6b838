#!/bin/bash
# Installs what the namespace cluster runs, from conda-forge, Debian and the Go module proxy, under ${KVCACHE_CACHE:-.cache}.
#
#   install.sh [policies]     with policies, also what enforce-policies needs
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/shell.sh"
# shellcheck source=tests/cluster/debian.sh
. "$ROOT/tests/cluster/debian.sh"

mkdir -p "$CACHE"
exec 9>"$K8S.lock"
flock 9

need_packages iptables iproute2 conntrack ipset openssl procps
if [[ ${1:-} == policies && ! -x $ROUTER/kube-router ]]; then
	say "building kube-router $KUBE_ROUTER_VERSION, which enforces NetworkPolicies"
	GOBIN=$ROUTER CGO_ENABLED=0 go install "github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v$KUBE_ROUTER_VERSION"
fi
[[ ! -e $K8S/installed ]] || exit 0

if [[ ! -x $K8S/bin/kubelet ]]; then
	say "installing Kubernetes $KUBERNETES_VERSION into $K8S"
	conda_create "$K8S" kubernetes-{server,node,client}="$KUBERNETES_VERSION" kubernetes-helm=4.2.0 \
		etcd=3.4.16 cni-plugins=1.3.0 runc=1.4.1 coredns=1.8.4 jq=1.8.2
fi
unpack_programs containerd "$K8S/bin"
unpack_programs busybox-static "$K8S/bin"
touch "$K8S/installed"
