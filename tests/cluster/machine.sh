# shellcheck shell=bash
# A machine: booting it, entering it, halting it, and what its PID 1 does.

# The host pid of a machine's init. The start time guards against a recycled pid.
pid_of() {
	local pid born
	[[ -s $STATE/$1/pid ]] && read -r pid born <"$STATE/$1/pid" || return 1
	[[ $(awk '$3 != "Z" {print $22}' "/proc/$pid/stat" 2>/dev/null) == "$born" ]] && echo "$pid"
}

is_down() { ! pid_of "$1"; }

on_net() { local p; p=$(pid_of "$1") || die "$1 is not running"; nsenter -t "$p" -n "${@:2}"; }

inside() { local p; p=$(pid_of "$1") || die "$1 is not running"; nsenter -t "$p" -n -m -p -u -i -C "${@:2}"; }

boot() { # MACHINE
	mkdir -p "$STATE/$1"/{log,lib}
	rm -f "$STATE/$1"/{pid,wired}
	env -i STATE="$STATE" KVCACHE_CACHE="$CACHE" CPU_SHARES="$CPU_SHARES" AUDIT="$AUDIT" PATH=/usr/bin \
		setsid -f "$SELF" _spawn "$1" </dev/null >>"$STATE/$1/log/init.log" 2>&1
	await 20 "$1 to boot" pid_of "$1"
}

halt() { # MACHINE
	local pid
	if pid=$(pid_of "$1"); then kill -KILL "$pid"; fi
	await 60 "$1 to halt" is_down "$1"
	await 30 "$1's cgroups to empty" drop_cgroups "$1"
}

cmd__spawn() {
	join_cgroups "$1"
	exec unshare --cgroup "$SELF" _isolate "$1"
}

cmd__isolate() {
	vacate_cgroup "$1"
	exec unshare --pid --fork --net --mount --uts --ipc --propagation private "$SELF" _init "$1"
}

keep() { # NAME CMD...: restart CMD whenever it exits, as systemd would
	while :; do
		"${@:2}" >>"/var/log/$1.log" 2>&1 &
		echo $! >"/run/$1.pid"
		wait $! || sleep 1
	done &
}

mount_private_files() { # MACHINE
	local me=$1 dir=$STATE/$1
	mount -n -t proc proc /proc
	mount -n -t tmpfs tmpfs /run
	mount --bind "$dir/lib" /var/lib
	mount --bind "$dir/log" /var/log
	hostname "$me"
	# A layer over /etc, since the host may lack these files or have links in their place.
	mkdir -p /run/etc/{upper,work}
	mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work overlay /etc
	rm -f /etc/{hosts,resolv.conf,machine-id}
	echo "127.0.0.1 localhost $me" >/etc/hosts
	: >/etc/resolv.conf
	printf %s "$me" | md5sum | cut -c1-32 >/etc/machine-id
}

# Global sysctls are read-only; only the per-namespace net tree stays writable.
# kubelet writes a sysctl only if it reads another value, so show it what it wants.
shield_host_sysctls() {
	local name pair
	mount --bind /proc/sys/net /proc/sys/net
	mount --rbind /proc/sys /proc/sys
	mount -o remount,bind,ro /proc/sys
	for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		name=$(mktemp /run/sysctl.XXXX)
		echo "${pair#*=}" >"$name"
		mount --bind "$name" "/proc/sys/${pair%=*}"
	done
}

cmd__init() { # PID 1 of a machine
	local me=$1 dir=$STATE/$1 stat
	read -ra stat </proc/self/stat # still the host's /proc, so this is our host pid
	echo "${stat[0]} ${stat[21]}" >"$dir/pid"
	mount_private_files "$me"
	mount_own_cgroups
	shield_host_sysctls
	mount --make-rshared / # new peer groups: nothing propagates back to the host

	ip link set lo up
	sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,default}.send_redirects=0
	if [[ $IP_FAMILY == IPv6 ]]; then sysctl -qw net.ipv6.conf.all.forwarding=1 net.ipv6.conf.{all,default}.accept_dad=0; fi
	await 30 "the network" test -e "$dir/wired"
	if [[ $me == cp ]]; then run_control_plane; else run_node "${me#node}"; fi
	wait # also reaps orphans
}
