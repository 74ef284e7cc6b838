#!/usr/bin/env bash
# Installs the pinned programs that the tests and linters run, and links them into
# ${KVCACHE_CACHE:-.cache}/bin, which it prints. Several runs may overlap.
#
#   tests/tools.sh control-plane|helm|helm3|jq|kind|lint|apidiff|promtool|prometheus|cluster...
#
# Programs come from conda-forge when micromamba is on PATH, and otherwise from their
# makers' releases, checked against the checksums published beside them.
# Prometheus and promtool come from apt where there is one, at the distribution's version.
# CONTROL_PLANE_VERSION selects another Kubernetes for the integration tests.
set -euo pipefail

readonly KUBERNETES=1.34.3 ETCD=3.4.16 HELM=4.2.0 GOLANGCI_LINT=2.12.2 SHELLCHECK=0.11.0 PROMETHEUS=2.42.0
readonly HELM3=3.19.0 JQ=1.8.2 KIND=0.31.0 ACTIONLINT=1.7.12 RUFF=0.16.9 MYPY=2.3.0 APIDIFF=0.0.0-20260410095643-746e56fc9e2f

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
mkdir -p "${KVCACHE_CACHE:=$root/.cache}"
cache=$(cd "$KVCACHE_CACHE" && pwd)

die() {
	echo "tools.sh: $*" >&2
	exit 1
}

need() {
	command -v "$1" >/dev/null || die "$1 is missing: install $2"
}

architecture() {
	case "$(uname -sm)" in
	"Linux x86_64") echo amd64 ;;
	"Linux aarch64") echo arm64 ;;
	*) die "the tests need Linux on amd64 or arm64, and this is $(uname -sm)" ;;
	esac
}

# download URL CHECKSUMS_URL DIR saves URL in DIR. The checksum file holds either
# one bare digest or lines of a digest and a file name.
download() {
	local file=$3/${1##*/} want
	need curl "curl, or micromamba"
	curl -fsSL --retry 3 -o "$file" "$1" || die "cannot download $1: check the network, or install micromamba"
	want=$(curl -fsSL --retry 3 "$2" | awk -v name="${1##*/}" 'NF == 1 || $2 == name || $2 == "*" name { print $1 }')
	[[ -n $want && $(sha256sum <"$file") == "$want  -" ]] || die "$1 does not match its checksum in $2"
}

# unpack URL CHECKSUMS_URL PREFIX PROGRAM takes one program out of a release archive.
unpack() {
	download "$1" "$2" "$3"
	tar -xzf "$3/${1##*/}" -C "$3/bin" --strip-components=1 --wildcards "*/$4"
	rm "$3/${1##*/}"
}

# from_release PROGRAM VERSION PREFIX
from_release() {
	local program=$1 version=$2 prefix=$3 arch url
	arch=$(architecture)
	mkdir -p "$prefix/bin"
	case $program in
	jq | kind | kubectl) die "micromamba is missing: it installs $program" ;;
	actionlint) GOBIN=$prefix/bin go install "github.com/rhysd/actionlint/cmd/actionlint@v$version" >&2 ;;
	kube*)
		url=https://dl.k8s.io/release/v$version/bin/linux/$arch/$program
		download "$url" "$url.sha256" "$prefix/bin"
		chmod +x "$prefix/bin/$program"
		;;
	etcd)
		url=https://github.com/etcd-io/etcd/releases/download/v$version
		unpack "$url/etcd-v$version-linux-$arch.tar.gz" "$url/SHA256SUMS" "$prefix" etcd
		;;
	helm)
		url=https://get.helm.sh/helm-v$version-linux-$arch.tar.gz
		unpack "$url" "$url.sha256sum" "$prefix" helm
		;;
	golangci-lint)
		url=https://github.com/golangci/golangci-lint/releases/download/v$version/golangci-lint-$version
		unpack "$url-linux-$arch.tar.gz" "$url-checksums.txt" "$prefix" golangci-lint
		;;
	promtool | prometheus)
		url=https://github.com/prometheus/prometheus/releases/download/v$version
		unpack "$url/prometheus-$version.linux-$arch.tar.gz" "$url/sha256sums.txt" "$prefix" "$program"
		;;
	ruff | mypy)
		need python3 "Python 3, or micromamba"
		python3 -m venv "$prefix" && "$prefix/bin/pip" install -q "$program==$version" >&2
		;;
	shellcheck)
		# Its releases come without a checksum file, so the system's copy is used.
		need shellcheck "shellcheck $version, or micromamba"
		ln -sf "$(PATH=${PATH//"$cache/bin:"/} command -v shellcheck)" "$prefix/bin/shellcheck"
		;;
	esac
}

# prometheus_from_apt PREFIX PROGRAM unpacks the distribution's prometheus or promtool, without root and
# without touching the system's package lists. conda-forge's Prometheus is old, and lacks promtool.
prometheus_from_apt() (
	local work=$1/apt package=prometheus
	local -a private=(-qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
	mkdir -p "$work/lists/partial" "$1/bin"
	cd "$work"
	apt-get "${private[@]}" update
	if apt-cache "${private[@]}" show "$2" &>/dev/null; then package=$2; fi
	apt-get "${private[@]}" download "$package"
	dpkg-deb -x ./*.deb .
	mv "usr/bin/$2" "$1/bin/"
	rm -rf "$work"
)

# fetch PACKAGE VERSION PREFIX PROGRAM...
fetch() {
	local package=$1 version=$2 prefix=$3 program
	shift 3
	echo "tools.sh: installing $*" >&2
	rm -rf "$prefix"
	if [[ $package == apidiff ]]; then
		GOBIN=$prefix/bin go install "golang.org/x/exp/cmd/apidiff@v$version" >&2
	elif [[ $package == prom* ]] && command -v apt-get >/dev/null; then
		prometheus_from_apt "$prefix" "$1" >&2
	elif [[ $package != prom* ]] && command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
			"$package=$version" >&2 || die "micromamba could not install $package $version"
	else
		for program; do from_release "$program" "$version" "$prefix"; done
	fi
}

# provide PACKAGE VERSION PROGRAM... installs a package unless an earlier run finished doing so.
# Each link's name ends in $suffix.
provide() {
	local package=$1 version=$2 prefix=$cache/tools/$1-$2 program link
	shift 2
	(
		flock 9
		if [[ ! -e $prefix/.complete ]]; then
			fetch "$package" "$version" "$prefix" "$@"
			touch "$prefix/.complete"
		fi
		for program; do
			[[ -x $prefix/bin/$program ]] || die "$program is missing from $prefix: remove that folder and run again"
			link=$cache/bin/$program${suffix:-}
			[[ $link -ef $prefix/bin/$program ]] || ln -sf "$prefix/bin/$program" "$link"
		done
	) 9>"$prefix.lock"
}

(($#)) || die "name at least one of: control-plane helm helm3 jq kind lint apidiff promtool prometheus cluster"
need flock util-linux
mkdir -p "$cache/bin" "$cache/tools"
for group; do
	case $group in
	control-plane)
		provide etcd "$ETCD" etcd
		provide kubernetes-server "${CONTROL_PLANE_VERSION:-$KUBERNETES}" kube-apiserver kube-controller-manager
		;;
	helm) provide kubernetes-helm "$HELM" helm ;;
	helm3) suffix=3 provide kubernetes-helm "$HELM3" helm ;;
	jq) provide jq "$JQ" jq ;;
	kind)
		provide kubernetes-kind "$KIND" kind
		provide kubernetes-client "$KUBERNETES" kubectl
		;;
	lint)
		provide actionlint "$ACTIONLINT" actionlint
		provide golangci-lint "$GOLANGCI_LINT" golangci-lint
		provide shellcheck "$SHELLCHECK" shellcheck
		provide ruff "$RUFF" ruff
		provide mypy "$MYPY" mypy
		;;
	apidiff) provide apidiff "$APIDIFF" apidiff ;;
	promtool) provide promtool "$PROMETHEUS" promtool ;;
	prometheus) provide prometheus-server "$PROMETHEUS" prometheus ;;
	cluster) KVCACHE_CACHE=$cache "$root/tests/cluster/install.sh" >&2 ;;
	*) die "unknown group $group: choose from control-plane helm helm3 jq kind lint apidiff promtool prometheus cluster" ;;
	esac
done
echo "$cache/bin"
