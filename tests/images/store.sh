# shellcheck shell=bash
# The store's root file system: Mooncake's wheel from PyPI, the host's Python and libraries, and busybox.

PYTHON=/usr/bin/python3
# As a flag, this would stop a pip before 22.1.
export PIP_ROOT_USER_ACTION=ignore

add_python() { # ROOTFS
	local stdlib
	stdlib=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
	mkdir -p "$1/usr/bin" "$1$stdlib"
	cp -L "$PYTHON" "$1$PYTHON"
	tar -C "$stdlib" --exclude={__pycache__,./test,'./config-*',./sitecustomize.py} -cf - . | tar -C "$1$stdlib" -xf -
}

add_wheel() { # ROOTFS VERSION
	local python site script
	python=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_python_version())')
	site=/usr/local/lib/python$python/dist-packages
	python3 -m pip --version >/dev/null 2>&1 || need_packages python3-pip
	python3 -m pip install -q --disable-pip-version-check --no-compile --only-binary=:all: \
		--python-version "$python" --target "$1$site" "mooncake-transfer-engine-non-cuda==$2" >&2
	rm -f "$1$site/mooncake/transfer_engine_bench"
	chmod +x "$1$site/mooncake/mooncake_master"
	mkdir -p "$1/usr/local/bin"
	for script in "$1$site"/bin/*; do
		sed "1c#!$PYTHON" "$script" | install /dev/stdin "$1/usr/local/bin/${script##*/}"
	done
	rm -r "${1:?}$site/bin"
	ln -s "$site/mooncake/mooncake_master" "$1/usr/local/bin/mooncake_master.real"
}

# The 0.3.12 wheel links CUDA's runtime in spite of its name, though it runs without a GPU.
add_cuda_runtime_if_linked() { # ROOTFS
	grep -q 'libcudart\.so\.12.*not found' <(ldd "$1"/usr/local/lib/python3*/dist-packages/mooncake/{mooncake_master,*.so} 2>/dev/null) || return 0
	python3 -m pip install -q --disable-pip-version-check --no-deps --only-binary=:all: \
		--target "$1.cuda" nvidia-cuda-runtime-cu12==12.9.79 >&2
	cp "$1.cuda/nvidia/cuda_runtime/lib/libcudart.so.12" "$1/usr/lib/"
	rm -r "$1.cuda"
}

add_libraries() { # ROOTFS
	local library
	{
		find "$1/usr" -type f \( -name '*.so' -o -name mooncake_master -o -name python3 \) -exec ldd {} + 2>/dev/null || :
	} | awk -v root="$1" '/^\t/ {for (i = 1; i <= NF; i++) if ($i ~ /^\// && index($i, root) != 1) print $i}' | sort -u |
		while read -r library; do install -D "$library" "$1$library"; done
}

assemble_store() { # ROOTFS VERSION
	need_packages python3 libibverbs1 libnuma1
	[[ $(/sbin/ldconfig -p) == *libcurl.so.4* ]] || need_packages libcurl4
	unpack_programs busybox-static "$1.busybox"
	add_busybox "$1" "$1.busybox/busybox"
	rm -r "$1.busybox"
	add_python "$1"
	add_wheel "$1" "$2"
	add_cuda_runtime_if_linked "$1"
	add_libraries "$1"
	mkdir -p "$1/etc"
	printf 'root:x:0:0::/:/bin/sh\nnonroot:x:65532:65532::/tmp:/bin/sh\n' >"$1/etc/passwd"
	# Under a read-only root, Python would otherwise compile every module at every start.
	"$PYTHON" -m compileall -qq -f --invalidation-mode unchecked-hash -s "$1" -p / "$1/usr"/{lib,local/lib}/python3* || :
}
