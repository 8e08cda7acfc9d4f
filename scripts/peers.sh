#!/usr/bin/env bash
# Installs the benchmark's peers from conda-forge into .peers/, or into the folder given. They are optional, so
# without micromamba or a network this says so and succeeds, and the benchmark reports them as missing.
set -uo pipefail
prefix=${1:-$(dirname "$0")/../.peers}

# conda-forge's libxsmm 2.0 does not load with a glibc older than 2.38.
declare -A package_of=([libopenblas.so]=openblas [libblis.so]=blis [libmkl_rt.so]=mkl-devel
  [libdnnl.so]='onednn=*=omp*' [libxsmm.so]=libxsmm=1.17)
missing=()
for library in "${!package_of[@]}"; do
  [ -e "$prefix/lib/$library" ] || missing+=("${package_of[$library]}")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v micromamba >/dev/null; then
  echo "micromamba is not installed, so these peers will be missing: ${missing[*]}"
  exit 0
fi
[ -d "$prefix/conda-meta" ] && verb=install || verb=create
micromamba "$verb" --yes --quiet --prefix "$(realpath -m "$prefix")" --override-channels --channel conda-forge \
  "${missing[@]}" || echo "micromamba failed, so these peers will be missing: ${missing[*]}"
