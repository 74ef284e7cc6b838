# shellcheck shell=bash
# The cgroup subtree that holds a cluster's machines.

# Our subtree hangs below the caller's own cgroup, so the caller's limits still hold.
plan_cgroups() {
	local name path
	while IFS=: read -r _ name path; do
		name=${name#name=}
		if [[ -n $name && -d /sys/fs/cgroup/$name ]]; then echo "$name /sys/fs/cgroup/$name${path%/}/$CGROUP"; fi
	done </proc/self/cgroup >"$STATE/cgroups"
}

join_cgroups() { # MACHINE
	local name root dir
	while read -r name root; do
		for dir in "$root" "$root/$1"; do
			mkdir -p "$dir"
			if [[ $name == cpuset && -z $(<"$dir/cpuset.cpus") ]]; then
				cat "$dir/../cpuset.cpus" >"$dir/cpuset.cpus"
				cat "$dir/../cpuset.mems" >"$dir/cpuset.mems"
			fi
		done
		if [[ $name =~ ^cpu(,|$) ]]; then echo "$CPU_SHARES" >"$root/cpu.shares"; fi
		echo $$ >"$root/$1/cgroup.procs"
	done <"$STATE/cgroups"
}

drop_cgroups() { # [MACHINE]
	local root failed=0
	while read -r _ root; do
		[[ ! -d $root/${1:-} ]] || find "$root/${1:-}" -depth -type d -exec rmdir {} + || failed=1
	done <"$STATE/cgroups"
	return $failed
}
