#!/bin/bash
# Installs the engines that tests mount into their Pods, unless they are cached, and prints their folder.
#
#   install.sh [vllm|sglang|lmcache]...
#
# Each engine is a virtual environment on one conda-forge Python with the CPU build of torch.
set -euo pipefail
# shellcheck source=tests/cluster/shell.sh
. "$(dirname "$0")/../../cluster/shell.sh"
# shellcheck source=tests/cluster/debian.sh
. "$ROOT/tests/cluster/debian.sh"
(($#)) || usage "$0"

HERE=$ROOT/tests/engines/runtime
DIR=$CACHE/engines
CONDA_PACKAGES=(python=3.11.17 'pytorch=2.13.0=cpu_mkl*' 'torchvision=0.28.0=cpu*' uv=0.12.21)
MODEL_FILES=({config,generation_config,special_tokens_map,tokenizer,tokenizer_config,vocab}.json merges.txt model.safetensors)
export UV_CACHE_DIR=$DIR/wheels HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_PROGRESS_BARS=1

# once PART INPUTS COMMAND... makes $DIR/PART anew, unless it was completed from the same inputs.
once() {
	local part=$DIR/$1
	[[ ! -f $part/.inputs || $(<"$part/.inputs") != "$2" ]] || return 0
	say "installing $1 into $DIR"
	rm -rf "$part"
	"${@:3}" "$part" >&2
	printf %s "$2" >"$part/.inputs"
}

install_python() { conda_create "$1" "${CONDA_PACKAGES[@]}"; }

install_wheels() { # REQUIREMENTS VENV
	"$DIR/python/bin/uv" venv -q --system-site-packages --python "$DIR/python/bin/python" "$2"
	"$DIR/python/bin/uv" pip install -q --python "$2/bin/python" --no-deps --compile-bytecode -r - <<<"$1"
}

# SGLang would compile this at its start.
compile_page_hash() { # VENV
	local site=$1/lib/python3.11/site-packages prefix=$DIR/python
	need_packages g++
	g++ -std=c++17 -shared -fPIC -DTORCH_EXTENSION_NAME=page_hash -w -I"$prefix/include"{,/python3.11} \
		"$site/sglang/srt/mem_cache/cpp_utils/hash_binding.cpp" -o "$site/page_hash.so" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lcrypto
}

install_engine() { # ENGINE REQUIREMENTS VENV
	install_wheels "$2" "$3"
	if [[ $1 == sglang ]]; then compile_page_hash "$3"; fi
}

# The files are named, because a mirror of the hub may serve them without listing them.
download_model() { # VENV REPOSITORY FOLDER
	"$1/bin/python" -c 'import sys, huggingface_hub as hub
for name in sys.argv[3:]:
    hub.hf_hub_download(sys.argv[1], name, local_dir=sys.argv[2])' "$2" "$3" "${MODEL_FILES[@]}"
}

mkdir -p "$DIR"
exec 9>"$DIR.lock"
flock 9
once python "${CONDA_PACKAGES[*]}" install_python
for engine; do
	[[ -f $HERE/$engine.txt ]] || usage "$0"
	requirements=$(<"$HERE/$engine.txt")
	# That wheel finds CUDA's runtime, and the stub of its driver, in the store's image.
	if [[ ${MOONCAKE:-} == 0.3.14 ]]; then requirements=${requirements/-non-cuda==0.3.13.post1/==$MOONCAKE}; fi
	once "$engine" "${CONDA_PACKAGES[*]} $requirements" install_engine "$engine" "$requirements"
done
for model in SmolLM2-135M-Instruct SmolLM2-135M; do
	once "models/$model" "$model ${MODEL_FILES[*]}" download_model "$DIR/$1" "HuggingFaceTB/$model"
done
echo "$DIR"
