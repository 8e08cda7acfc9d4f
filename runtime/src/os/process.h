// The process that the runtime is a guest in.
#pragma once

namespace tilewright::detail::os {

/// A forked child has another.
long process_id();

/// Ends the process after so many seconds, unless this is called again first. 0 is no limit, and WebAssembly
/// has none. Only the tuner's probe, which owns its process, may call it.
void set_time_limit(int seconds);

}  // namespace tilewright::detail::os
