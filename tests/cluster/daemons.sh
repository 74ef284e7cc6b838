# shellcheck shell=bash
# The programs that the control plane and each node run.

run_control_plane() {
	local auditing=()
	if ((AUDIT)); then auditing=(--audit-policy-file "$STATE/cp/audit.yaml" --audit-log-path /var/log/audit.log); fi
	keep etcd etcd --data-dir /var/lib/etcd --unsafe-no-fsync --logger zap \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
	# Aggregator routing sends webhook calls to a Service's endpoints, so we need no kube-proxy here.
	keep apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$CONTROL_PLANE" --bind-address "${ANYWHERE%/*}" \
		--service-cluster-ip-range "$SERVICES" --enable-aggregator-routing --allow-privileged \
		--authorization-mode Node,RBAC --client-ca-file "$PKI/ca.crt" \
		--enable-admission-plugins NodeRestriction,OwnerReferencesPermissionEnforcement \
		--tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
		--kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
		--kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP \
		--service-account-issuer https://kubernetes.default.svc.cluster.local \
		--service-account-key-file "$PKI/sa.key" --service-account-signing-key-file "$PKI/sa.key" "${auditing[@]}"
	await 180 apiserver kubectl --kubeconfig "$PKI/admin.conf" --cache-dir /run/cache get --raw /readyz
	keep controller-manager kube-controller-manager --kubeconfig "$PKI/kcm.conf" --secure-port 0 \
		--kube-api-qps 100 --kube-api-burst 200 \
		--leader-elect=false --use-service-account-credentials --root-ca-file "$PKI/ca.crt" \
		--service-account-private-key-file "$PKI/sa.key" --flex-volume-plugin-dir /var/lib/flex \
		--cluster-signing-cert-file "$PKI/ca.crt" --cluster-signing-key-file "$PKI/ca.key"
	keep scheduler kube-scheduler --kubeconfig "$PKI/scheduler.conf" --secure-port 0 --leader-elect=false
	keep coredns coredns -conf "$STATE/cp/Corefile" # off the nodes, so it survives node failures
}

run_node() {
	local dir=$STATE/node$1
	keep containerd containerd --config "$dir/containerd.toml"
	await 60 containerd test -S /run/containerd/containerd.sock
	await 120 "base images" import_into_this_node "$STATE"/images/*.tar
	keep kubelet kubelet --config "$dir/kubelet.yaml" --kubeconfig "$PKI/node$1.conf" --node-ip "$(node_ip "$1")"
	keep kube-proxy kube-proxy --config "$dir/kube-proxy.yaml"
	keep kube-router run_policy_agent "$1"
}

run_policy_agent() { # NODE
	until [[ -e $STATE/enforcing ]]; do sleep 0.5; done
	exec "$ROUTER/kube-router" --kubeconfig "$PKI/admin.conf" --hostname-override "node$1" --health-port 0 \
		--run-firewall --run-router=false --run-service-proxy=false --service-cluster-ip-range "$SERVICES"
}

import_into_this_node() {
	local tar
	for tar; do ctr -n k8s.io images import "$tar" || return; done
}
