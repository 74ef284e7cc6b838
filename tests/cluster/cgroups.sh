# shellcheck shell=bash
# The cgroup subtree that holds a cluster's machines. $STATE/cgroups lists its name and folder in each hierarchy.

cgroup_v2() { [[ $(<"$STATE/cgroups") == "v2 "* ]]; }

# Under v1 the subtree hangs below the caller's own cgroup, so the caller's limits still hold.
# Under v2 a cgroup with processes cannot pass controllers on, so the subtree hangs below the root.
plan_cgroups() {
	local name path
	if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
		echo "v2 /sys/fs/cgroup/$CGROUP"
	else
		while IFS=: read -r _ name path; do
			name=${name#name=}
			if [[ -n $name && -d /sys/fs/cgroup/$name ]]; then echo "$name /sys/fs/cgroup/$name${path%/}/$CGROUP"; fi
		done </proc/self/cgroup
	fi >"$STATE/cgroups"
}

delegate_controllers() { # DIR
	sed 's/[^ ]\+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control" ||
		die "$1 cannot pass its controllers on, as is usual in a container; use kind there"
}

join_cgroups() { # MACHINE
	local name root dir
	while read -r name root; do
		for dir in "$root" "$root/$1"; do
			if [[ $name == v2 ]]; then delegate_controllers "${dir%/*}"; fi
			mkdir -p "$dir"
			if [[ $name == cpuset && -z $(<"$dir/cpuset.cpus") ]]; then
				cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
				cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
			fi
		done
		case $name in
		cpu | cpu,*) echo "$CPU_SHARES" >"$root/cpu.shares" ;;
		v2) echo $((CPU_SHARES * 100 / 1024)) >"$root/cpu.weight" ;;
		esac
		echo $$ >"$root/$1/cgroup.procs"
	done <"$STATE/cgroups"
}

# Under v2 a machine's own processes step into a child, so that its kubelet can pass controllers on to Pods.
vacate_cgroup() { # MACHINE
	local root
	cgroup_v2 || return 0
	read -r _ root <"$STATE/cgroups"
	mkdir -p "$root/$1/init"
	echo $$ >"$root/$1/init/cgroup.procs"
	delegate_controllers "$root/$1"
}

# The host's /sys is unmounted outright: kubelet and runc find cgroups through mountinfo.
mount_own_cgroups() {
	local name
	umount -R /sys
	mount -t sysfs -o ro sysfs /sys
	if cgroup_v2; then
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		return
	fi
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r name _; do
		mkdir "/sys/fs/cgroup/$name"
		mount -t cgroup -o "${name/#systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$name"
	done <"$STATE/cgroups"
}

drop_cgroups() { # [MACHINE]
	local root failed=0
	while read -r _ root; do
		[[ ! -d $root/${1:-} ]] || find "$root/${1:-}" -depth -type d -exec rmdir {} + || failed=1
	done <"$STATE/cgroups"
	return $failed
}
