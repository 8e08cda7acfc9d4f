// How a call reports that it was refused. Nothing in the runtime throws, prints or aborts.
#pragma once

#include <utility>

namespace tilewright {

enum class StatusCode : int {
  ok = 0,
  invalid_argument = 1,     // shapes, types or attributes that do not agree, or null data
  overlap = 2,              // an output shares memory with an input or with itself
  out_of_memory = 3,        // the library could not allocate
  workspace_too_small = 4,  // the caller's workspace is smaller than the size that the query gives
  unsupported = 5,          // this build has no kernel for the request on this CPU
  bad_file = 6,             // a file cannot be read, or is not what it should be
};

/// Success, or a code and a message that names the cause. It holds its own text and allocates nothing.
class [[nodiscard]] Status {
 public:
  static constexpr int kMessageBytes = 380;

  Status() noexcept { message_[0] = '\0'; }

  /// A refusal whose message is formatted as by printf, and cut to fit.
  [[gnu::cold, gnu::format(printf, 2, 3)]] static Status error(StatusCode code, const char* format,
                                                               ...) noexcept;

  bool ok() const noexcept { return code_ == StatusCode::ok; }
  StatusCode code() const noexcept { return code_; }
  /// Empty on success.
  const char* message() const noexcept { return message_; }

 private:
  StatusCode code_ = StatusCode::ok;
  char message_[kMessageBytes];
};

/// A value, or the reason that there is none. After a refusal the value is an empty T.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) noexcept : value_(std::move(value)) {}
  Result(const Status& status) noexcept : status_(status) {}

  bool ok() const noexcept { return status_.ok(); }
  const Status& status() const noexcept { return status_; }

  T& operator*() & noexcept { return value_; }
  const T& operator*() const& noexcept { return value_; }
  T operator*() && noexcept { return std::move(value_); }
  T* operator->() noexcept { return &value_; }
  const T* operator->() const noexcept { return &value_; }

 private:
  Status status_;
  T value_{};
};

}  // namespace tilewright
