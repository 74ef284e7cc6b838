# shellcheck shell=bash
# Making and removing the whole cluster.

schedulable() { # every node is Ready and has lost its start-up taints
	kc get nodes -o json | jq -e --argjson n "$NODES" '[.items[] | select(.spec.taints == null)
		| .status.conditions[] | select(.type == "Ready" and .status == "True")] | length == $n'
}

cmd_up() {
	local n
	((EUID == 0)) || die "needs root"
	[[ $NODES =~ ^[1-9]$ ]] || die "NODES must be 1 to 9"
	[[ ! -e $STATE ]] || die "$STATE exists; run down first"
	"$HERE/install.sh"
	mkdir -p "$STATE"
	echo "$NODES" >"$STATE/nodes"
	echo "$IP_FAMILY" >"$STATE/family"
	plan_cgroups
	configure_control_plane
	boot cp
	on_net cp ip -batch - <<-E
		link add lan address 02:00:00:00:01:00 type bridge
		addr add $CONTROL_PLANE/$LAN_BITS dev lan
		link set lan up
		route add $SERVICES via $(node_ip 1)
	E
	touch "$STATE/cp/wired"
	build_base_images
	for n in $(node_list); do configure_node "$n"; done
	await 180 apiserver kc get --raw /readyz
	say "apiserver ready"
	for n in $(node_list); do cmd_start-node "$n"; done
	await 180 "nodes" schedulable
	await 60 "the default service account" kc get serviceaccount default
	say "$NODES nodes Ready"
}

cmd_down() {
	local n
	[[ -e $STATE ]] || return 0
	[[ -f $STATE/nodes && -f $STATE/cgroups ]] || die "$STATE was not made by this script"
	for n in $(node_list); do halt "node$n"; done
	halt cp
	await 30 "cgroups to empty" drop_cgroups
	rm -rf --one-file-system "$STATE"
	say "down"
}

cmd_running() {
	local n
	pid_of cp >/dev/null || return 1
	for n in $(node_list); do pid_of "node$n" >/dev/null || return 1; done
}

# Reuses a whole cluster, and replaces the remains of one that a reboot or a signal ended.
cmd_ensure() {
	local n
	if cmd_running; then
		for n in $(node_list); do cmd_heal-node "$n"; done
	else
		cmd_down
		cmd_up
	fi
}

cmd_exec() {
	local pid
	pid=$(pid_of cp) || die "the cluster is down"
	KUBECONFIG=$PKI/admin.conf KUBECACHEDIR=$STATE/cache exec nsenter -t "$pid" -n "$@"
}

cmd_env() { printf 'export KUBECONFIG=%q PATH=%q:"%s"\n' "$PKI/admin.conf" "$STATE/bin" "\$PATH"; }
