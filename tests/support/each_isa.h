// Runs a test once for each instruction set of the target, and reports as skipped those that this CPU lacks.
#pragma once

#include <gtest/gtest.h>

#include "cpu/isa.h"

namespace tilewright::test {

class EachIsa : public testing::TestWithParam<detail::Isa> {
 protected:
  void SetUp() override {
    if (!detail::contains(detail::hardware_isas(), GetParam())) {
      GTEST_SKIP() << "this CPU cannot run " << detail::name_of(GetParam());
    }
    detail::set_usable_isas(detail::cap_isas(detail::hardware_isas(), detail::name_of(GetParam())));
  }
  void TearDown() override { detail::detect_usable_isas(); }
};

}  // namespace tilewright::test

/// Declares a suite of TEST_P cases.
#define TILEWRIGHT_SUITE_FOR_EACH_ISA(Suite)                                                    \
  struct Suite : ::tilewright::test::EachIsa {}; /* NOLINT(bugprone-macro-parentheses) */       \
  INSTANTIATE_TEST_SUITE_P(On, Suite,                                                           \
                           testing::ValuesIn(::tilewright::detail::architecture_isas().begin(), \
                                             ::tilewright::detail::architecture_isas().end()),  \
                           [](const auto& test) { return ::tilewright::detail::name_of(test.param); })
