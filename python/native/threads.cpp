#include "threads.h"

#include <dlfcn.h>

#include <atomic>

#include "module.h"
#include "tilewright/c_api.h"

namespace tilewright::python {
namespace {

/// 0 until it is set, which means the runtime's default.
constinit std::atomic<int> thread_limit = 0;

/// GCC's entry points, which the OpenMP libraries of LLVM and Intel have too.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*thread_number)();
  int (*team_size)();
};

constinit OpenMp openmp = {};

/// Looks among the libraries that a loaded library links. Returns false if none is OpenMP.
bool find_openmp(const nb::bytes& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  return library != nullptr && find(openmp.parallel, "GOMP_parallel") &&
         find(openmp.thread_number, "omp_get_thread_num") && find(openmp.team_size, "omp_get_num_threads");
}

void run_on_openmp(void* /*pool*/, std::int64_t count, void (*task)(void*, std::int64_t), void* closure) {
  auto share = [=] {
    for (std::int64_t i = openmp.thread_number(); i < count; i += openmp.team_size()) task(closure, i);
  };
  // The team keeps its usual size however few the tasks are, because GCC's OpenMP ends the threads that a
  // smaller team leaves out.
  openmp.parallel([](void* body) { (*static_cast<decltype(share)*>(body))(); }, &share, 0, 0);
}

}  // namespace

tilewright_context context_of(const Threads* threads) {
  tilewright_context context = {};
  context.threads = threads != nullptr ? threads->count : thread_limit.load(std::memory_order_relaxed);
  if (threads != nullptr && threads->are_openmp && openmp.team_size != nullptr)
    context.parallel_for = run_on_openmp;
  return context;
}

void define_threads(nb::module_& module) {
  nb::class_<Threads>(module, "Threads").def(nb::init<int, bool>());
  module.def("find_openmp", find_openmp);
  module.def("thread_limit",
             [] { return thread_limit != 0 ? thread_limit.load() : tilewright_default_threads(); });
  module.def("set_thread_limit", [](int count) { thread_limit = count; });
}

}  // namespace tilewright::python
