#!/bin/bash
# Builds an image without a daemon, unless its inputs are unchanged, and prints the archive's path.
#
#   build.sh                      the operator, the store and the stand-in
#   build.sh operator [VERSION]   localhost/kvcache-operator:VERSION; by default the tag is a hash of its programs
#   build.sh next-operator        the same programs as another image, for upgrade tests
#   build.sh released-operator N  localhost/kvcache-operator:format-N, from the source of the release that stored format version N
#   build.sh store [WHEEL]        localhost/mooncake:WHEEL, from that release of Mooncake's wheel
#   build.sh standin              localhost/mooncake-standin:WHEEL, the store behind the Lease stand-in
#   build.sh engine-base          localhost/engine-base:WHEEL, the store with lscpu and all of the C library, to mount engines in
#   build.sh ref TAR              print the name of the image in an archive
#
# $MOONCAKE is the default WHEEL, and else 0.3.13.post1. $OPERATOR_REPOSITORY replaces localhost/kvcache-operator.
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../cluster/shell.sh"
# shellcheck source=tests/cluster/debian.sh
. "$ROOT/tests/cluster/debian.sh"
# shellcheck source=tests/images/archive.sh
. "$ROOT/tests/images/archive.sh"
# shellcheck source=tests/images/store.sh
. "$ROOT/tests/images/store.sh"

WHEEL=${MOONCAKE:-0.3.13.post1}
OWN=$ROOT/.cache/images # what is built from this checkout
PATH=$("$ROOT/tests/tools.sh" jq):$PATH

go_build() { # DIR VERSION PACKAGE...
	(cd "$ROOT" && CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=false -o "$1/" \
		-ldflags "-s -w -X $(go list -m)/cmd/internal/version.Version=$2" "${@:3}")
}

# pack_if_changed skips the packing when the archive was made from the same name, settings and layers.
pack_if_changed() { # REF OUT.tar CONFIG_JSON LAYER...
	local inputs
	inputs=$(echo "$1 $3" && cksum "${@:4}")
	if [[ ! -f $2 || ! -f $2.inputs || $(<"$2.inputs") != "$inputs" ]]; then
		pack_image "$@"
		echo "$inputs" >"$2.inputs"
	fi
	echo "$2"
}

lock() { mkdir -p "${1%/*}"; exec 9>"$1.lock"; flock 9; }

cmd_operator() {
	local base=$OWN/operator${1:+-$1}
	lock "$base"
	go_build "$base" "${1:-dev}" ./cmd/kvcache-operator ./cmd/kvcache-supervisor ./cmd/kvcache-etcd
	pack_layer "$base" "$base.layer"
	pack_if_changed "${OPERATOR_REPOSITORY:-localhost/kvcache-operator}:${1:-dev-$(digest "$base.layer" | cut -c1-12)}" \
		"$base.tar" '{"User": "65532:65532", "Entrypoint": ["/kvcache-operator"]}' "$base.layer"
}

cmd_next-operator() {
	local archive
	archive=$("$0" operator)
	pack_if_changed "$(image_ref "$archive")-next" "$OWN/next-operator.tar" \
		'{"User": "65532:65532", "Entrypoint": ["/kvcache-operator"], "Labels": {"next": "true"}}' "${archive%.tar}.layer"
}

cmd_released-operator() {
	local source
	source=$("$ROOT/tests/release.sh" "${1:?usage: build.sh released-operator FORMAT}")
	local archive=$source-format-$1.tar
	lock "$source"
	if [[ ! -f $archive ]]; then
		ROOT=$source go_build "$source.bin" released ./cmd/kvcache-operator ./cmd/kvcache-supervisor
		pack_layer "$source.bin" "$source.layer"
		pack_image "localhost/kvcache-operator:format-$1" "$archive" '{"User": "65532:65532", "Entrypoint": ["/kvcache-operator"]}' "$source.layer"
	fi
	echo "$archive"
}

cmd_store() {
	local version=${1:-$WHEEL} base
	[[ $version =~ ^[0-9][0-9a-z.]*$ ]] || die "not a release of the wheel: $version"
	base=$CACHE/images/mooncake-$version-$(cat "$ROOT"/tests/images/{store,archive}.sh | sha256sum | cut -c1-8)
	lock "$base"
	if [[ ! -f $base.tar ]]; then
		say "assembling the store image from Mooncake's wheel $version"
		rm -rf "$base"
		assemble_store "$base" "$version"
		pack_layer "$base" "$base.layer"
		rm -r "$base"
		pack_image "localhost/mooncake:$version" "$base.tar" '{"Cmd": ["sh"]}' "$base.layer"
	fi
	echo "$base.tar"
}

cmd_standin() {
	local base=$OWN/standin store
	store=$("$0" store)
	lock "$base"
	go_build "$base.bin" dev ./tests/e2e/standin
	install -D "$base.bin/standin" "$base/usr/local/sbin/mooncake_master"
	pack_layer "$base" "$base.layer"
	pack_if_changed "localhost/mooncake-standin:$WHEEL" "$base.tar" '{"Cmd": ["sh"]}' "${store%.tar}.layer" "$base.layer"
}

cmd_engine-base() {
	local base=$OWN/engine-base store file
	store=$("$0" store)
	lock "$base"
	{
		dpkg-query -L libc6 | grep -E '/lib(dl|m|mvec|pthread|rt|util)\.so\.[0-9]+$'
		ldd /usr/bin/lscpu | awk '$3 ~ /^\// {print $3}'
		echo /usr/bin/lscpu
	} | while read -r file; do install -D "$file" "$base$file"; done
	pack_layer "$base" "$base.layer"
	pack_if_changed "localhost/engine-base:$WHEEL" "$base.tar" '{"Cmd": ["sh"]}' "${store%.tar}.layer" "$base.layer"
}

cmd_ref() { image_ref "${1:?usage: build.sh ref TAR}"; }

cmd_all() { "$0" operator && "$0" store && "$0" standin; }

declare -F "cmd_${1:-all}" >/dev/null || usage "$0"
"cmd_${1:-all}" "${@:2}"
