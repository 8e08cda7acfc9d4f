#!/usr/bin/env bash
# Installs what the named jobs need and this machine lacks: system packages with apt, as root or through sudo,
# and Python packages into .venv in the checkout.
#   scripts/setup.sh [build] [test] [wheel] [bench] [iree] [browser] [minilm] [smollm] [models] [export] [lint] [cross] [cluster]
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A packages_for=(
  [build]="g++ ca-certificates libcli11-dev libfmt-dev libprotozero-dev libtomlplusplus-dev nlohmann-json3-dev libgtest-dev libgmock-dev"
  [test]="git clang pkg-config parallel valgrind libblas-test liblapack3"
  [wheel]="git pkg-config"
  [bench]=""
  [cluster]="iproute2 munge openssh-client openssh-server parallel slurm-client slurmctld slurmd"
  [iree]=""
  [browser]=""
  [minilm]=""
  [smollm]=""
  [models]=""
  [export]=""
  [lint]="git clang-format-22 clang-tidy-22"
  [cross]="qemu-user g++-aarch64-linux-gnu g++-riscv64-linux-gnu googletest nodejs llvm-22 clang-22 lld-22 wasi-libc
           libclang-rt-22-dev-wasm32 libc++-22-dev-wasm32 libc++abi-22-dev-wasm32
           g++-mingw-w64-x86-64-posix wine wine64 chromium chromium-driver node-typescript"
)

require_packaged() {
  local package unknown=()
  for package in "$@"; do
    [ -n "$(apt-cache show "$package" 2>/dev/null)" ] || unknown+=("$package")
  done
  [ ${#unknown[@]} -gt 0 ] || return 0
  echo "error: this system's apt repositories do not have: ${unknown[*]}" >&2
  [[ ${unknown[*]} != *-22* ]] ||
    echo "Only the lint and cross jobs need LLVM 22. \"LLVM 22\" in docs/building.md says how to get it." >&2
  exit 1
}

wanted=()
requirements=()
for job in "$@"; do
  [ -v "packages_for[$job]" ] || { echo "error: no job is named '$job'; the jobs are ${!packages_for[*]}" >&2; exit 2; }
  for package in ${packages_for[$job]}; do wanted+=("$package"); done
  [ ! -f "scripts/requirements/$job.txt" ] || requirements+=(--requirement "scripts/requirements/$job.txt")
done
python3 -c 'import ensurepip' 2>/dev/null || wanted+=(python3-venv)
if [[ " $* " =~ \ (test|wheel|lint)\  ]]; then
  python=.venv/bin/python
  [ -x $python ] || python=python3
  [ -f "$($python -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ] || wanted+=(python3-dev)
fi

if command -v apt-get >/dev/null; then
  missing=()
  for package in "${wanted[@]}"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] && continue
    # These two are single programs, which may have come from elsewhere.
    [[ $package == clang-@(format|tidy)-22 ]] && command -v "$package" >/dev/null && continue
    missing+=("$package")
  done
  if [ ${#missing[@]} -gt 0 ]; then
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    if [ "$(id -u)" != 0 ]; then
      command -v sudo >/dev/null || { echo "error: as root, run: apt-get install ${missing[*]}" >&2; exit 1; }
      apt=(sudo "${apt[@]}")
    fi
    echo "Installing ${missing[*]}"
    # One unreachable repository fails the update, though the others may have all that we need.
    "${apt[@]}" update || true
    require_packaged "${missing[@]}"
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
  fi
else
  echo "This system has no apt. The build expects its equivalents of: ${wanted[*]}"
fi

[ -x .venv/bin/pip ] || python3 -m venv .venv
if [[ " $* " == *" build "* ]]; then
  mapfile -t pinned < <(sed -n '/^build\.requires = \[/,/^]/ s/^ *"\([^"]*\)".*/\1/p' pyproject.toml)
  requirements+=("${pinned[@]}")
fi
[ ${#requirements[@]} -eq 0 ] ||
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile "${requirements[@]}"
if [[ " $* " == *" build "* ]] && .venv/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 14))'; then
  scripts/halide.sh .venv/bin/python "$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"
fi
