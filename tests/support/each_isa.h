// Runs a test once for each instruction set of the target, and reports as skipped those that this CPU lacks.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "contract/isa.h"

namespace tilewright::test {

/// Those of the architecture that the test is compiled for, from the baseline up.
inline std::vector<detail::Isa> architecture_isas() {
  std::vector<detail::Isa> isas;
  for (const detail::IsaRow& row : detail::kIsas) {
    if (row.architecture == detail::kThisArchitecture) isas.push_back(row.isa);
  }
  return isas;
}

class EachIsa : public testing::TestWithParam<detail::Isa> {
 protected:
  void SetUp() override {
    if (!detail::contains(detail::hardware_isas(), GetParam())) {
      GTEST_SKIP() << "this CPU cannot run " << detail::name_of(GetParam());
    }
    detail::set_usable_isas(detail::capped_hardware_isas(detail::name_of(GetParam())));
  }
  void TearDown() override { detail::detect_usable_isas(); }
};

}  // namespace tilewright::test

/// Declares a suite of TEST_P cases.
#define TILEWRIGHT_SUITE_FOR_EACH_ISA(Suite)                                                      \
  struct Suite : ::tilewright::test::EachIsa {}; /* NOLINT(bugprone-macro-parentheses) */         \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(::tilewright::test::architecture_isas()), \
                           [](const auto& test) { return ::tilewright::detail::name_of(test.param); })
