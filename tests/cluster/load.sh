# shellcheck shell=bash
# Getting images onto the nodes, which can pull nothing.

build_base_images() {
	local root=$STATE/images/root layer=$STATE/images/busybox.layer
	mkdir -p "$root"
	add_busybox "$root" "$K8S/bin/busybox"
	pack_layer "$root" "$layer"
	pack_image localhost/busybox:local "$STATE/images/busybox.tar" '{"Cmd": ["sh"]}' "$layer"
	# A shell rather than a bare sleep: with shareProcessNamespace, pause has to reap orphans.
	pack_image localhost/pause:local "$STATE/images/pause.tar" \
		'{"User": "65535", "Entrypoint": ["sh", "-c", "trap exit TERM INT; while :; do sleep 86400 & wait; done"]}' "$layer"
	rm -r "$root" "$layer"
}

# A node keeps the manifest of what it last imported from each archive, so an unchanged one is skipped.
load_into() { # NODE TAR
	local manifest record
	manifest=$(tar -xOf "$2" manifest.json)
	record=$STATE/node$1/loaded/$(jq -r '.[0].RepoTags[0] | @uri' <<<"$manifest")
	if [[ -f $record && $(<"$record") == "$manifest" ]]; then return; fi
	inside "node$1" ctr -n k8s.io images import - <"$2" >/dev/null
	mkdir -p "${record%/*}"
	echo "$manifest" >"$record"
}

cmd_load-image() { # TAR...
	local tar n job jobs=()
	pid_of cp >/dev/null || die "the cluster is down"
	for n in $(node_list); do
		pid_of "node$n" >/dev/null || { say "node$n is stopped and gets no image"; continue; }
		for tar; do load_into "$n" "$tar"; done &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do wait "$job"; done
}
