# shellcheck shell=bash
# Writes images in the format of `docker save`, without a daemon. Equal inputs give equal bytes.

digest() { sha256sum "$1" | cut -c1-64; }

add_busybox() { # ROOTFS BUSYBOX
	local applet
	mkdir -p "$1"/{bin,tmp}
	chmod 1777 "$1/tmp"
	cp "$2" "$1/bin/busybox"
	for applet in $("$2" --list); do [[ $applet == busybox ]] || ln -s busybox "$1/bin/$applet"; done
}

pack_layer() { # ROOTFS OUT
	tar -C "$1" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a+rX -cf "$2" .
}

pack_image() { # REF OUT.tar CONFIG_JSON LAYER...
	local ref=$1 out=$2 config=$3 tmp layer sum sums=()
	tmp=$(mktemp -d "$out.XXXX")
	for layer in "${@:4}"; do
		sum=$(digest "$layer")
		sums+=("$sum")
		ln -s "$(realpath "$layer")" "$tmp/$sum.tar"
	done
	jq -n --argjson config "$config" --arg arch "${GOARCH:-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')}" \
		'{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: $ARGS.positional | map("sha256:" + .)},
		  config: ({Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/bin:/bin"]} + $config)}' --args "${sums[@]}" >"$tmp/config"
	sum=$(digest "$tmp/config")
	mv "$tmp/config" "$tmp/$sum.json"
	jq -n --arg ref "$ref" --arg config "$sum.json" \
		'[{Config: $config, RepoTags: [$ref], Layers: $ARGS.positional | map(. + ".tar")}]' --args "${sums[@]}" >"$tmp/manifest.json"
	tar -C "$tmp" --dereference --mtime=@0 --owner=0 --group=0 -cf "$tmp/image" manifest.json "$sum.json" "${sums[@]/%/.tar}"
	mv "$tmp/image" "$out"
	rm -r "$tmp"
}

image_ref() { tar -xOf "$1" manifest.json | jq -r '.[0].RepoTags[0]'; }
