# shellcheck shell=bash
# Programs and libraries from Debian's packages.

apt_get() { DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >&2; }

# apt_try refreshes the package lists only if the first attempt fails.
apt_try() { apt_get "$@" 2>/dev/null || { apt_get update && apt_get "$@"; }; }

need_packages() { # PACKAGE...
	local package missing=()
	command -v dpkg-query >/dev/null || die "needs a Debian or Ubuntu host, for the packages $*"
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || die "run: sudo apt-get install ${missing[*]}"
	say "installing ${missing[*]}"
	apt_try install -y --no-install-recommends "${missing[@]}"
}

# Unpacking, unlike installing, starts no service and displaces no Docker engine.
unpack_programs() { # PACKAGE DIR
	local tmp
	tmp=$(mktemp -d)
	chmod 777 "$tmp"
	(cd "$tmp" && apt_try download "$1")
	dpkg-deb -x "$tmp"/*.deb "$tmp/root"
	mkdir -p "$2"
	find "$tmp/root" -type f -path "$tmp/root*/bin/*" -exec cp {} "$2" \;
	rm -r "$tmp"
}
