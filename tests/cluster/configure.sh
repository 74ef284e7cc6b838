# shellcheck shell=bash
# Certificates and configuration files.

issue() { # NAME SUBJECT [SANS]: a certificate and a kubeconfig
	local f=$PKI/$1
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj "$2" \
		-CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -keyout "$f.key" -out "$f.crt" \
		-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth,serverAuth \
		${3:+-addext "subjectAltName=$3"} 2>/dev/null
	cat >"$f.conf" <<-E
		apiVersion: v1
		kind: Config
		clusters: [{name: c, cluster: {server: "$API", certificate-authority: "$PKI/ca.crt"}}]
		users: [{name: u, user: {client-certificate: "$f.crt", client-key: "$f.key"}}]
		contexts: [{name: c, context: {cluster: c, user: u}}]
		current-context: c
	E
}

configure_control_plane() {
	mkdir -m 700 "$PKI"
	mkdir -p "$STATE"/{cp,bin}
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=test-ca \
		-keyout "$PKI/ca.key" -out "$PKI/ca.crt" 2>/dev/null
	openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/sa.key"
	issue apiserver /CN=apiserver "IP:$CONTROL_PLANE,IP:$API_SERVICE,DNS:kubernetes,DNS:kubernetes.default,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
	issue admin /O=system:masters/CN=admin
	issue kcm /CN=system:kube-controller-manager
	issue scheduler /CN=system:kube-scheduler
	issue proxy /CN=system:kube-proxy
	cat >"$STATE/cp/Corefile" <<-E
		cluster.local in-addr.arpa ip6.arpa {
		  bind $CONTROL_PLANE
		  errors
		  kubernetes cluster.local in-addr.arpa ip6.arpa {
		    kubeconfig $PKI/admin.conf c
		  }
		}
		. {
		  bind $CONTROL_PLANE
		  template ANY ANY {
		    rcode NXDOMAIN
		  }
		}
	E
	cat >"$STATE/cp/audit.yaml" <<-E
		apiVersion: audit.k8s.io/v1
		kind: Policy
		omitStages: [RequestReceived]
		rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]
	E
	local tool
	for tool in kubectl helm; do
		printf '#!/bin/sh\nSTATE=%q KVCACHE_CACHE=%q exec %q exec %q "$@"\n' "$STATE" "$CACHE" "$SELF" "$K8S/bin/$tool" >"$STATE/bin/$tool"
		chmod +x "$STATE/bin/$tool"
	done
}

configure_node() {
	local dir=$STATE/node$1
	mkdir -p "$dir/cni"
	issue "node$1" "/O=system:nodes/CN=system:node:node$1" "IP:$(node_ip "$1"),DNS:node$1"
	cat >"$dir/cni/10-pods.conflist" <<-E
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [
		  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$(pod_range "$1")", "routes": [{"dst": "$ANYWHERE"}]}},
		  {"type": "portmap", "capabilities": {"portMappings": true}}]}
	E
	# Without CAP_SYS_RESOURCE nothing may lower its OOM score or raise a hard limit.
	cat >"$dir/containerd.toml" <<-E
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs",
		  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:local"
		restrict_oom_score_adj = true
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "$K8S/lib/cni"
		conf_dir = "$dir/cni"
	E
	# Image GC is off because a collected image could never be pulled again.
	cat >"$dir/kubelet.yaml" <<-E
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
		tlsCertFile: $PKI/node$1.crt
		tlsPrivateKeyFile: $PKI/node$1.key
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		cgroupDriver: cgroupfs
		failCgroupV1: false
		failSwapOn: false
		oomScoreAdj: $(</proc/self/oom_score_adj)
		maxOpenFiles: $(ulimit -Hn)
		clusterDNS: ["$CONTROL_PLANE"]
		clusterDomain: cluster.local
		resolvConf: ""
		volumePluginDir: /var/lib/kubelet/volumeplugins
		maxPods: 200
		imageGCHighThresholdPercent: 100
		evictionHard: {memory.available: 100Mi, nodefs.available: 200Mi, imagefs.available: 200Mi}
	E
	cat >"$dir/kube-proxy.yaml" <<-E
		apiVersion: kubeproxy.config.k8s.io/v1alpha1
		kind: KubeProxyConfiguration
		clientConnection: {kubeconfig: "$PKI/proxy.conf"}
		bindAddress: "$(node_ip "$1")"
		mode: iptables
		clusterCIDR: "$PODS"
		nodePortAddresses: ["${LAN}0/$LAN_BITS"]
		oomScoreAdj: $(</proc/self/oom_score_adj)
		conntrack: {maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
	E
}
