# shellcheck shell=bash
# Powering nodes on and off, and the faults that tests inject.

cmd_start-node() {
	need_node "${1:-}"
	set -- "${1#node}"
	is_down "node$1" >/dev/null || die "node$1 is already running"
	local n
	boot "node$1"
	on_net cp ip link add "node$1" type veth peer name eth0 address "02:00:00:00:00:$(printf %02x "$1")" netns "$(pid_of "node$1")"
	on_net cp ip link set "node$1" master lan up
	on_net cp ip route replace "$(pod_range "$1")" via "$(node_ip "$1")"
	{
		echo "addr add $(node_ip "$1")/$LAN_BITS dev eth0"
		echo "link set eth0 up"
		echo "route add $SERVICES dev eth0" # a ClusterIP must be routable before DNAT sees it
		# Drop packets for a deleted Pod silently. A prompt ICMP error would flatter failover times.
		echo "route add blackhole $(pod_range "$1")"
		for n in $(node_list); do ((n == $1)) || echo "route add $(pod_range "$n") via $(node_ip "$n")"; done
	} | on_net "node$1" ip -batch -
	touch "$STATE/node$1/wired"
}

cmd_stop-node() {
	need_node "${1:-}"
	on_net cp ip link del "node${1#node}" 2>/dev/null || :
	halt "node${1#node}"
}

cmd_cut-node() { need_node "${1:-}"; on_net cp ip link set "node${1#node}" nomaster; }
cmd_heal-node() { need_node "${1:-}"; on_net cp ip link set "node${1#node}" master lan; }
cmd_node-exec() { need_node "${1:-}"; inside "node${1#node}" "${@:2}"; }

# The stall runs in a session of its own, so that interrupting the caller cannot leave the server frozen.
cmd_stall-api() { # SECONDS
	[[ ${1:-} =~ ^[0-9]+(\.[0-9]+)?$ ]] || die "usage: stall-api SECONDS"
	local pid
	pid=$(inside cp cat /run/apiserver.pid)
	inside cp setsid -w sh -c "kill -STOP $pid && sleep $1; kill -CONT $pid"
}

# kube-router rewrites all its rules at each change of a Pod, which on two cores nearly doubles the time of parallel tests.
cmd_enforce-policies() { # on|off
	local n
	case ${1:-} in
	on)
		[[ $IP_FAMILY == IPv4 ]] || die "this cluster enforces NetworkPolicies only over IPv4"
		[[ -x $ROUTER/kube-router ]] || "$HERE/install.sh" policies
		touch "$STATE/enforcing"
		for n in $(node_list); do await 60 "node$n to enforce policies" inside "node$n" iptables -S KUBE-ROUTER-FORWARD; done
		;;
	off)
		rm -f "$STATE/enforcing"
		for n in $(node_list); do
			inside "node$n" sh -c 'pkill -KILL -x kube-router
				iptables-save -t filter | grep -v -e KUBE-ROUTER -e KUBE-POD-FW -e KUBE-NWPLCY | iptables-restore --wait'
		done
		;;
	*) die "usage: enforce-policies on|off" ;;
	esac
}
