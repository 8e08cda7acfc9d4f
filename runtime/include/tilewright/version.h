// The library's version, for C and C++. The build reads it from here.
#pragma once

/// The version of these headers, as "major.minor.patch".
#define TILEWRIGHT_VERSION "0.1.0"
