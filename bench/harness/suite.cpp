#include "harness/suite.h"

namespace tilewright::bench {
namespace {

std::vector<Suite>& registry() {
  static std::vector<Suite> all;
  return all;
}

}  // namespace

bool add_suites(const std::vector<Suite>& more) {
  registry().insert(registry().end(), more.begin(), more.end());
  return true;
}

const std::vector<Suite>& suites() { return registry(); }

}  // namespace tilewright::bench
