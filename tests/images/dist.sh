#!/bin/bash
# Writes a release: the plugin's archives, the chart's package, the images and their checksums.
#
#   dist.sh [DIR]     default dist/
#
# $VERSION names it, and $PLATFORMS lists the plugin's targets as OS/ARCH. $OPERATOR_REPOSITORY is where the chart looks for the operator's image.
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../cluster/shell.sh"

VERSION=${VERSION:-$(git -C "$ROOT" describe --tags --always --dirty 2>/dev/null || echo dev)}
PLATFORMS=${PLATFORMS:-linux/amd64 linux/arm64 darwin/arm64 windows/amd64}
[[ $VERSION =~ ^[A-Za-z0-9][A-Za-z0-9._-]*$ ]] || die "VERSION must be usable as an image tag, and \"$VERSION\" is not"
OPERATOR_REPOSITORY=${OPERATOR_REPOSITORY:-kvcache-operator}
[[ $OPERATOR_REPOSITORY =~ ^[a-z0-9][a-z0-9._:/-]*$ ]] || die "OPERATOR_REPOSITORY must be an image's name in lower case, and \"$OPERATOR_REPOSITORY\" is not"
dist=$(realpath -m "${1:-$ROOT/dist}")
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$ROOT"

pack_plugin() { # OS ARCH
	local programs=$ROOT/.cache/plugin/$1-$2
	CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -buildvcs=false -o "$programs/" \
		-ldflags "-s -w -X $(go list -m)/cmd/internal/version.Version=$VERSION" ./cmd/kubectl-kvcache
	cp LICENSE "$programs/"
	(cd "$programs" && tar --owner=0 --group=0 --mtime=@0 -czf "$stage/kubectl-kvcache-$VERSION-$1-$2.tar.gz" -- *)
}

# A chart's version has to be semantic, so a build between releases keeps the one in Chart.yaml.
pack_chart() {
	local options=(--app-version "$VERSION")
	if [[ $VERSION =~ ^v?[0-9]+\.[0-9]+\.[0-9]+(-.+)?$ ]]; then options+=(--version "${VERSION#v}"); fi
	cp -r manifests/chart "$stage/chart"
	sed -i "/^image:/,/^  repository:/s|^  repository:.*|  repository: $OPERATOR_REPOSITORY|" "$stage/chart/values.yaml"
	"$(tests/tools.sh helm)/helm" package "$stage/chart" --destination "$stage" "${options[@]}" >/dev/null
	rm -r "$stage/chart"
}

pack_images() {
	local operator store name
	operator=$(OPERATOR_REPOSITORY=$OPERATOR_REPOSITORY tests/images/build.sh operator "$VERSION")
	cp "$operator" "$stage/kvcache-operator-$VERSION.image.tar"
	store=$(tests/images/build.sh store)
	name=$(tests/images/build.sh ref "$store")
	cp "$store" "$stage/mooncake-${name##*:}.image.tar"
}

for platform in $PLATFORMS; do
	say "building the plugin for $platform"
	pack_plugin "${platform%/*}" "${platform#*/}"
done
say "packing the chart and the images"
pack_chart
pack_images
sums=$(cd "$stage" && sha256sum -- *)
echo "$sums" >"$stage/SHA256SUMS"
mkdir -p "$dist"
mv "$stage"/* "$dist/"
say "wrote $dist"
