// How a call reports that it succeeded, or why it refused to run. Nothing in the runtime throws, prints or
// aborts.
#pragma once

#include <utility>

namespace tilewright {

/// The kind of problem that made a call refuse.
enum class StatusCode : int {
  /// The call succeeded.
  ok = 0,
  /// Shapes, types or attributes do not agree, or a pointer is null.
  invalid_argument = 1,
  /// An output shares memory with an input, or with itself.
  overlap = 2,
  /// The library could not allocate memory.
  out_of_memory = 3,
  /// The workspace that you supplied is smaller than the call needs.
  workspace_too_small = 4,
  /// This build has no kernel that can do the work on this CPU.
  unsupported = 5,
  /// A file cannot be read, or its contents are not valid.
  bad_file = 6,
};

/// What a call returns: success, or a code and a message that names the cause. It holds its own text, so it
/// allocates nothing.
class [[nodiscard]] Status {
 public:
  /// The room for a message, including its null character.
  static constexpr int kMessageBytes = 380;

  /// Makes a success.
  Status() noexcept { message_[0] = '\0'; }

  /// Makes a refusal. The message is formatted as by printf, and cut to fit.
  [[gnu::cold, gnu::format(printf, 2, 3)]] static Status error(StatusCode code, const char* format,
                                                               ...) noexcept;

  /// Whether the call succeeded.
  bool ok() const noexcept { return code_ == StatusCode::ok; }
  /// The kind of problem, or `ok`.
  StatusCode code() const noexcept { return code_; }
  /// The cause, such as "matmul: lhs is 3x5 but rhs is 6x4". It is empty on success.
  const char* message() const noexcept { return message_; }

 private:
  StatusCode code_ = StatusCode::ok;
  char message_[kMessageBytes];
};

/// What a call that makes a value returns: the value, or the reason that there is none. After a refusal, the
/// value is an empty T.
template <class T>
class [[nodiscard]] Result {
 public:
  /// Makes a success that holds the value.
  Result(T value) noexcept : value_(std::move(value)) {}
  /// Makes a result from a refusal.
  Result(const Status& status) noexcept : status_(status) {}

  /// Whether the call succeeded. Check this before you use the value.
  bool ok() const noexcept { return status_.ok(); }
  /// The code and the message.
  const Status& status() const noexcept { return status_; }

  /// The value.
  T& operator*() & noexcept { return value_; }
  const T& operator*() const& noexcept { return value_; }
  T operator*() && noexcept { return std::move(value_); }
  /// Gives access to the value's members.
  T* operator->() noexcept { return &value_; }
  const T* operator->() const noexcept { return &value_; }

 private:
  Status status_;
  T value_{};
};

}  // namespace tilewright
