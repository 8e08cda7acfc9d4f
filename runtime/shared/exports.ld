/* Only C names start like this. The tables and kernels have such names too, but they come from archives. */
VERSION { { global: tilewright_*; local: *; }; }
