#!/usr/bin/env bash
# Halide 21 has no wheel for Python 3.14 or later. We use only its C++ library, which any of its wheels holds, so this
# has PYTHON's pip unpack the one for 3.13 into FOLDER.
#   scripts/halide.sh PYTHON FOLDER
set -euo pipefail
halide=$(grep -o 'halide==[0-9.]*' "$(dirname "$0")/../pyproject.toml")
[ -d "$2/${halide/==/-}.dist-info" ] ||
  "$1" -m pip install --quiet --disable-pip-version-check --no-compile \
    --python-version 3.13 --only-binary=:all: --no-deps --upgrade --target "$2" "$halide"
