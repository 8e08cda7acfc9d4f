#pragma once

#include <stdexcept>

namespace tilewright::gen {

/// Bad input. what() is the whole report, from the file's name on, ready for stderr.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tilewright::gen
