#include "contract/isa.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "os/cpu.h"
#include "tilewright/context.h"

namespace tilewright::detail {
namespace {

consteval bool table_is_sound() {
  IsaSet seen = 0;
  for (const IsaRow& row : kIsas) {
    const IsaRow& base = row_of(row.base);
    const bool is_in_place = &row_of(row.isa) == &row && !contains(seen, row.isa);
    const bool can_run_base = base.architecture == row.architecture && row.features.includes(base.features);
    if (!is_in_place || !can_run_base || row.base > row.isa) return false;
    seen |= bit_of(row.isa);
  }
  return true;
}
static_assert(table_is_sound(),
              "kIsas must be in the order of Isa, each row must have a bit of its own, and an extension must "
              "follow its base and need all of its features");

/// Whatever the letter case of `text`, and in any locale.
bool spells(std::string_view text, Isa isa) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; };
  return std::ranges::equal(text, std::string_view(name_of(isa)), {}, lower);
}

const char* requested_cap() { return std::getenv("TILEWRIGHT_ISA"); }

}  // namespace

IsaSet runnable_isas(Architecture architecture, const Features& features) {
  IsaSet set = 0;
  for (const IsaRow& row : kIsas) {
    if (row.architecture == architecture && features.includes(row.features)) set |= bit_of(row.isa);
  }
  return set;
}

IsaSet allowed_isas(Architecture architecture, const char* cap) {
  if (cap == nullptr || *cap == '\0') return ~IsaSet{0};
  if (spells(cap, Isa::generic)) return runnable_isas(architecture, {});
  for (const IsaRow& row : kIsas) {
    if (row.architecture == architecture && spells(cap, row.isa))
      return runnable_isas(architecture, row.features);
  }
  return 0;
}

const IsaRow* best_isa(IsaSet set) {
  const IsaRow* best = nullptr;
  for (const IsaRow& row : kIsas) {
    if (contains(set, row.isa)) best = &row;
  }
  return best;
}

IsaSet hardware_isas() { return runnable_isas(kThisArchitecture, os::cpu_features()); }

std::atomic<IsaSet> cached_usable_isas{0};

void set_usable_isas(IsaSet set) { cached_usable_isas.store(set, std::memory_order_relaxed); }

IsaSet detect_usable_isas() {
  const IsaSet set = capped_hardware_isas(requested_cap());
  set_usable_isas(set);
  return set;
}

Status no_usable_isa(const char* operation) {
  if (usable_isas() != 0) {
    return Status::error(StatusCode::unsupported, "%s: this build has no kernels for %s or below", operation,
                         instruction_set());
  }
  char names[Status::kMessageBytes] = "generic";
  std::size_t used = sizeof "generic" - 1;
  for (const IsaRow& row : kIsas) {
    if (row.architecture == kThisArchitecture && row.isa != Isa::generic)
      used += std::snprintf(names + used, sizeof names - used, ", %s", row.name);
  }
  return Status::error(StatusCode::invalid_argument, "%s: TILEWRIGHT_ISA is \"%.40s\" but must be one of %s",
                       operation, requested_cap(), names);
}

}  // namespace tilewright::detail

const char* tilewright::instruction_set() noexcept {
  const detail::IsaRow* best = detail::best_isa(detail::usable_isas());
  return best != nullptr ? best->name : "none";
}
