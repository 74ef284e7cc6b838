# shellcheck shell=bash
# The store's root file system: Mooncake's wheel from PyPI, conda-forge's Python and libraries, the host's C library, and busybox.

PYTHON=python3.12
RUNTIME_PACKAGES=(python=3.12.15 pip=26.2.1 rdma-core=65.0 libnuma=2.0.18 libcurl=8.23.0)
RUNTIME=$CACHE/store-runtime-$(cksum <<<"${RUNTIME_PACKAGES[*]}" | cut -d' ' -f1)
SITE=/usr/lib/$PYTHON/site-packages
export PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1

install_runtime() (
	exec 8>"$RUNTIME.lock"
	flock 8
	[[ -e $RUNTIME/.complete ]] || conda_create "$RUNTIME" "${RUNTIME_PACKAGES[@]}"
	touch "$RUNTIME/.complete"
)

runtime_python() { "$RUNTIME/bin/$PYTHON" -I "$@"; }

add_python() { # ROOTFS
	install -D "$RUNTIME/bin/$PYTHON" "$1/usr/bin/python3"
	mkdir -p "$1/usr/lib"
	tar -C "$RUNTIME/lib" --exclude={__pycache__,site-packages,test,'config-*',idlelib,ensurepip,'*tkinter*'} -cf - "$PYTHON" |
		tar -C "$1/usr/lib" -xf -
}

add_wheel() { # ROOTFS VERSION
	local script package=mooncake-transfer-engine
	# The build without CUDA ended with 0.3.13.
	[[ $2 != 0.3.1[0-3]* ]] || package+=-non-cuda
	runtime_python -m pip install -q --no-compile --only-binary=:all: --target "$1$SITE" "$package==$2" >&2
	# The store uses none of these.
	rm -f "$1$SITE"/mooncake/{transfer_engine_bench,libmooncake_{pg,ep}*.so,_ep.*.so,nvlink_allocator.so}
	chmod +x "$1$SITE/mooncake/mooncake_master"
	mkdir -p "$1/usr/local/bin"
	for script in "$1$SITE"/bin/*; do
		# What precedes the first import names this machine's Python.
		{ echo '#!/usr/bin/python3' && sed -n '/^import/,$p' "$script"; } | install /dev/stdin "$1/usr/local/bin/${script##*/}"
	done
	rm -r "${1:?}$SITE/bin"
	ln -s "$SITE/mooncake/mooncake_master" "$1/usr/local/bin/mooncake_master.real"
}

# The wheels of 0.3.12, in spite of its name, and of 0.3.14 link CUDA's runtime, though they run without a GPU.
add_cuda_runtime_if_linked() { # ROOTFS
	grep -q 'libcudart\.so\.12.*not found' <(ldd "$1$SITE"/mooncake/{mooncake_master,*.so} 2>/dev/null) || return 0
	runtime_python -m pip install -q --no-deps --only-binary=:all: --target "$1.cuda" nvidia-cuda-runtime-cu12==12.9.79 >&2
	cp "$1.cuda/nvidia/cuda_runtime/lib/libcudart.so.12" "$1/usr/lib/"
	rm -r "$1.cuda"
}

# A stub stands for the CUDA driver, which only a machine with a GPU has. Each of its functions reports that there is no device.
add_driver_stub_if_linked() { # ROOTFS
	local no_device=100
	grep -q 'libcuda\.so\.1.*not found' <(ldd "$1$SITE"/mooncake/*.so 2>/dev/null) || return 0
	command -v "${CC:-gcc}" >/dev/null || die "this wheel needs a stub of the CUDA driver: install a C compiler"
	nm -D --undefined-only "$1$SITE"/mooncake/*.so | awk -v code=$no_device '$2 ~ /^cu[A-Z]/ && !seen[$2]++ {print "int " $2 "(void) { return " code "; }"}' |
		"${CC:-gcc}" -x c -shared -fPIC -nostdlib -Wl,-soname,libcuda.so.1 -o "$1/usr/lib/libcuda.so.1" -
}

add_libraries() { # ROOTFS
	local library
	{
		LD_LIBRARY_PATH=$RUNTIME/lib find "$1/usr" -type f \( -name '*.so' -o -name mooncake_master -o -name python3 \) \
			-exec ldd {} + 2>/dev/null || :
	} | awk -v root="$1" '/^\t/ {for (i = 1; i <= NF; i++) if ($i ~ /^\// && index($i, root) != 1) print $i}' | sort -u |
		while read -r library; do
			if [[ $library == "$RUNTIME"/* ]]; then install "$library" "$1/usr/lib/"; else install -D "$library" "$1$library"; fi
		done
}

assemble_store() { # ROOTFS VERSION
	install_runtime
	unpack_programs busybox-static "$1.busybox"
	add_busybox "$1" "$1.busybox/busybox"
	rm -r "$1.busybox"
	add_python "$1"
	add_wheel "$1" "$2"
	add_cuda_runtime_if_linked "$1"
	add_driver_stub_if_linked "$1"
	add_libraries "$1"
	mkdir -p "$1/etc"
	printf 'root:x:0:0::/:/bin/sh\nnonroot:x:65532:65532::/tmp:/bin/sh\n' >"$1/etc/passwd"
	# Under a read-only root, Python would otherwise compile every module at every start.
	runtime_python -m compileall -qq -f --invalidation-mode unchecked-hash -s "$1" -p / "$1/usr/lib/$PYTHON" || :
}
