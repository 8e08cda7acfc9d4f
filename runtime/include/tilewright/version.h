// The library's version, for C and C++. The build reads it from here.
#pragma once

#define TILEWRIGHT_VERSION "0.1.0"
