// An app that sets itself up as its arguments say, in their order, and then reports what the pool did.
// unusual_hosts_test.py runs it.
#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <cstddef>
#include <string_view>

#include "process/host.h"
#include "process/product.h"

namespace {

using namespace tilewright::test;

void require(bool holds) {
  if (!holds) std::abort();
}

/// For this thread and those that it starts.
void forbid(unsigned call) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const sock_fprog filter = {std::size(steps), steps};
  // Root need not give up new privileges, and under systemd it does not.
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) return;
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

void bind_to_one_cpu() {
  cpu_set_t one = {};
  CPU_SET(sched_getcpu(), &one);
  require(sched_setaffinity(0, sizeof one, &one) == 0);
}

/// The pool falls asleep after each call, so that the next has to wake it.
void multiply() {
  for (int call = 0; call < 3; ++call) {
    Product product(200, 210, 220);
    require(product.run().ok() && product.is_right());
    require(eventually([] { return other_threads().running == 0; }));
  }
}

/// The number of the pool's threads, and the CPUs that the one with the fewest has.
void report() {
  int fewest = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const pid_t thread = std::stoi(task.path().filename());
    cpu_set_t cpus = {};
    if (thread == getpid() || sched_getaffinity(thread, sizeof cpus, &cpus) != 0) continue;
    fewest = fewest == 0 ? CPU_COUNT(&cpus) : std::min(fewest, CPU_COUNT(&cpus));
  }
  std::printf("%d %d\n", other_threads().all, fewest);
}

/// Runs `steps` on a thread that is bound to one CPU, and waits until Linux no longer lists it.
void on_a_bound_thread(void (*steps)()) {
  pid_t id = 0;
  std::thread([&] {
    id = gettid();
    bind_to_one_cpu();
    steps();
  }).join();
  require(eventually([&] { return !std::filesystem::exists("/proc/self/task/" + std::to_string(id)); }));
}

/// Another thread is listing the loaded modules, as unwinders and profilers do.
void fork_while_the_loader_is_busy() {
  static std::atomic<int> stage = 0;
  std::thread lister([] {
    const auto hold = [](dl_phdr_info*, std::size_t, void*) {
      stage = 1;
      while (stage != 2) std::this_thread::yield();
      return 1;
    };
    dl_iterate_phdr(hold, nullptr);
  });
  while (stage != 1) std::this_thread::yield();
  if (fork() == 0) {
    alarm(20);
    multiply();
    _exit(0);
  }
  int status = -1;
  wait(&status);
  stage = 2;
  lister.join();
  require(status == 0);
}

}  // namespace

int main(int count, char** arguments) {
  cpu_set_t at_start = {};
  require(sched_getaffinity(0, sizeof at_start, &at_start) == 0);
  for (int i = 1; i < count; ++i) {
    const std::string_view step = arguments[i];
    if (step == "exec") {
      arguments[i] = arguments[0];
      require(execv(arguments[0], arguments + i) == 0);
    }
    if (step == "harmless-filter") forbid(SYS_reboot);
    if (step == "load-openmp") require(dlopen("libgomp.so.1", RTLD_NOW) != nullptr);
    if (step == "fork-while-the-loader-is-busy") fork_while_the_loader_is_busy();
    if (step == "multiply") multiply();
    if (step == "filter") forbid(SYS_sched_setaffinity);
    if (step == "bind") bind_to_one_cpu();
    if (step == "unbind") require(sched_setaffinity(0, sizeof at_start, &at_start) == 0);
    if (step == "multiply-on-a-bound-thread") on_a_bound_thread(multiply);
    if (step == "multiply-on-a-bound-and-filtered-thread") {
      on_a_bound_thread([] {
        forbid(SYS_sched_setaffinity);
        multiply();
      });
    }
  }
  report();
}
