#!/usr/bin/env bash
# Installs the benchmark's peers from conda-forge and PyPI into .peers/, or into the folder given. They are optional, so
# without micromamba or a network this says so and succeeds, and the benchmark reports them as missing.
set -uo pipefail
root=$(dirname "$0")/..
prefix=$(realpath -m "${1:-$root/.peers}")

install_from_conda() {
  # conda-forge's libxsmm 2.0 does not load with a glibc older than 2.38. Of its ONNX Runtime we use only the headers.
  local -A package_of=([lib/libopenblas.so]=openblas [lib/libblis.so]=blis [lib/libmkl_rt.so]=mkl-devel
    [lib/libdnnl.so]='onednn=*=omp*' [lib/libxsmm.so]=libxsmm=1.17 [include/onnxruntime]='onnxruntime-cpp=*=*cpu')
  local file missing=()
  for file in "${!package_of[@]}"; do
    [ -e "$prefix/$file" ] || missing+=("${package_of[$file]}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0

  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so these peers will be missing: ${missing[*]}"
    return 0
  fi
  # micromamba installs only into a folder that has this, and creates a prefix only where there is no other folder.
  mkdir -p "$prefix/conda-meta"
  micromamba install --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${missing[@]}" ||
    echo "micromamba failed, so these peers will be missing: ${missing[*]}"
}

# Takes the folder that a package installs, and then pip's arguments.
install_from_pypi() {
  [ ! -d "$prefix/pypi/$1" ] || return 0
  echo "Installing $2"
  "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps --target "$prefix/pypi" "${@:2}" ||
    echo "pip failed, so this peer will be missing: $2"
}

install_from_conda
install_from_pypi onnxruntime onnxruntime
# conda-forge's ggml has no AVX. This one is compiled for the host, which takes some minutes.
install_from_pypi llama_cpp llama-cpp-python==0.3.38 --no-binary llama-cpp-python --no-cache-dir
