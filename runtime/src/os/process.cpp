#include "os/process.h"

#include <unistd.h>

namespace tilewright::detail::os {

#if defined(__wasm__)
long process_id() { return 1; }
void set_time_limit(int /*seconds*/) {}
#else
long process_id() { return getpid(); }
void set_time_limit(int seconds) { alarm(seconds); }
#endif

}  // namespace tilewright::detail::os
