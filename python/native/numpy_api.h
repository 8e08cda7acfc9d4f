// NumPy's C interface. Each translation unit gets its own table of NumPy's functions, and only the one in
// module.cpp is filled. So the module's sources must be compiled as one unit.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#include <numpy/arrayobject.h>

namespace nb = nanobind;
