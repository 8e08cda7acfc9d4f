# `make wheel` gives scikit-build-core this project in place of the main one. It compiles nothing, and installs from
# the finished build in TILEWRIGHT_BUILD, whose configuration it leaves alone.
cmake_minimum_required(VERSION 3.28)
project(tilewright_prebuilt LANGUAGES NONE)
install(SCRIPT ${TILEWRIGHT_BUILD}/cmake_install.cmake ALL_COMPONENTS)
