#include "host/partial_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <random>
#include <vector>

namespace tilewright::host {
namespace {

/// The signals by which a person, a supervisor or a limit ends a process.
constexpr int kEndingSignals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};
constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
constexpr const char* kAccessList = "system.posix_acl_access";

class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : kEndingSignals) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
};

/// Changed only while the signals are held. The pool's threads never take them.
std::vector<const char*> hidden_names;

void remove_hidden_and_end(int signal) {
  for (const char* name : hidden_names) unlink(name);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// A signal that is ignored, or caught already, does not end the process behind our back.
void remove_when_signalled(const char* name) {
  hidden_names.push_back(name);
  for (const int signal : kEndingSignals) {
    if (const auto before = std::signal(signal, remove_hidden_and_end); before != SIG_DFL)
      std::signal(signal, before);
  }
}

}  // namespace

PartialFile::PartialFile(std::filesystem::path destination)
    : destination_(std::move(destination)),
      hidden_(destination_.parent_path() /
              fmt::format(".tilewright-{:08x}.partial", std::random_device()())) {
  const SignalsHeld held;
  const mode_t mode = access(destination_.c_str(), F_OK) == 0 ? kPrivate : 0666;
  descriptor_ = open(destination_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor_ < 0) {
    descriptor_ = open(hidden_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    require(descriptor_ >= 0);
    has_hidden_name_ = true;
    remove_when_signalled(hidden_.c_str());
  }
  // The umask may have taken away our own right to open it again.
  struct stat made = {};
  fstat(descriptor_, &made);
  new_file_mode_ = made.st_mode & ACCESSPERMS;
  fchmod(descriptor_, kPrivate);
}

PartialFile::~PartialFile() {
  const SignalsHeld held;
  close(descriptor_);
  if (has_hidden_name_) unlink(hidden_.c_str());
  std::erase(hidden_names, hidden_.c_str());
}

std::filesystem::path PartialFile::path() const {
  return has_hidden_name_ ? hidden_ : fmt::format("/proc/self/fd/{}", descriptor_);
}

void PartialFile::require(bool succeeded) const {
  if (!succeeded) throw std::filesystem::filesystem_error("", destination_, {errno, std::generic_category()});
}

/// A failure leaves the file private, or else the file system has no permissions.
void PartialFile::take_permissions() const {
  struct stat old = {};
  if (stat(destination_.c_str(), &old) != 0) {
    fchmod(descriptor_, new_file_mode_);
    return;
  }
  // Where there is an access list, the group's bits are the most that it grants. They may be handed on only
  // with the same group and the same list, which need not be those that the folder gives a new file.
  const bool has_same_group =
      fchown(descriptor_, old.st_uid, old.st_gid) == 0 || fchown(descriptor_, -1, old.st_gid) == 0;
  fremovexattr(descriptor_, kAccessList);
  std::vector<char> list(XATTR_SIZE_MAX);
  const ssize_t bytes = getxattr(destination_.c_str(), kAccessList, list.data(), list.size());
  const bool has_same_rights =
      has_same_group && (bytes < 0 || fsetxattr(descriptor_, kAccessList, list.data(), bytes, 0) == 0);
  fchmod(descriptor_, old.st_mode & (has_same_rights ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

void PartialFile::publish(std::list<PartialFile>& files) {
  const SignalsHeld held;
  // A link cannot replace a file, so each gets its hidden name first. That is also the step that needs room.
  for (PartialFile& file : files) {
    if (!file.has_hidden_name_) {
      file.require(linkat(AT_FDCWD, file.path().c_str(), AT_FDCWD, file.hidden_.c_str(), AT_SYMLINK_FOLLOW) ==
                   0);
    }
    file.has_hidden_name_ = true;
    file.take_permissions();
  }
  for (PartialFile& file : files) {
    file.require(rename(file.hidden_.c_str(), file.destination_.c_str()) == 0);
    file.has_hidden_name_ = false;
  }
}

}  // namespace tilewright::host
