#include "tuning/measure/matmul_workload.h"

#include "kernels/stage_kernels.h"

namespace tilewright::tuning {
namespace {

Message opening_of(const std::vector<MatmulShape>& shapes, const LibraryRules& library) {
  std::vector<probe::Matmul> matmuls;
  for (const MatmulShape& shape : shapes) matmuls.push_back(library.operands(shape));
  return {probe::Verb::open_matmul,
          static_cast<std::int32_t>(matmuls.size()),
          {bytes_of<probe::Matmul>(matmuls)}};
}

std::vector<detail::Contraction> contractions_of(const std::vector<MatmulShape>& shapes,
                                                 const LibraryRules& library) {
  std::vector<detail::Contraction> contractions;
  for (const MatmulShape& shape : shapes) contractions.push_back(library.contraction(shape));
  return contractions;
}

gen::MatmulKeys start_of(const Family& family, const LibraryRules& library) {
  gen::MatmulKeys start = library.chosen_at_any_stride(family.largest()).back().keys;
  start.when = family.conditions(library);
  return start;
}

}  // namespace

MatmulWorkload::MatmulWorkload(const gen::MatmulKeys& start, const MatmulShape& largest,
                               const std::vector<MatmulShape>& searched,
                               std::vector<detail::Contraction> samples, const LibraryRules& library,
                               const Target& target)
    : space_(gen::MatmulRules(gen::stock_folder(), target.machine, largest.types, target.cpu),
             library.contraction(largest), start, target.hardware, std::move(samples)),
      opening_(opening_of(searched, library)),
      stages_(gen::epilogue_kernels(library.general().machine, largest.types)) {}

Payload MatmulWorkload::payload(const std::string& rules) const {
  return payload_of({space_.resolve(rules)});
}

Payload MatmulWorkload::payload_of(const std::vector<gen::MatmulSchedule>& schedules) const {
  Payload payload = {stages_, {}};
  std::vector<detail::MatmulRule> rules;
  for (const gen::MatmulSchedule& schedule : schedules) {
    rules.emplace_back(schedule.rule).first_kernel = static_cast<int>(payload.kernels.size());
    std::ranges::move(gen::rule_kernels(schedule), std::back_inserter(payload.kernels));
  }
  payload.parts = {bytes_of<detail::MatmulRule>(rules)};
  return payload;
}

FamilyWorkload::FamilyWorkload(const Family& family, const FamilySample& sample, const LibraryRules& library,
                               const Target& target)
    : MatmulWorkload(start_of(family, library), family.largest(), sample.searched,
                     contractions_of(sample.searched, library), library, target),
      family_(family),
      sample_(sample),
      library_(library),
      threads_(target.hardware.threads) {}

/// The start is timed as the library has it, with its rules for aliased strides.
Payload FamilyWorkload::payload(const std::string& rules) const {
  if (space_.with_conditions(rules, {}) != space_.with_conditions(space_.start(), {}))
    return MatmulWorkload::payload(rules);
  return payload_of(library_.chosen_at_any_stride(family_.largest()));
}

Message FamilyWorkload::held_out_opening() const { return opening_of(sample_.held_out, library_); }

std::optional<Part> FamilyWorkload::narrow(const std::vector<bool>& much_slower,
                                           const std::string& best_rules) {
  std::vector<MatmulShape> losers;
  for (std::size_t i = 0; i < much_slower.size(); ++i) {
    if (much_slower[i]) losers.push_back(sample_.held_out[i]);
  }
  const std::optional<Family> part = family_.without(losers);
  if (!part) return std::nullopt;
  family_ = *part;
  sample_.held_out = sample_of(family_, threads_).held_out;
  std::erase_if(sample_.held_out, [&](const MatmulShape& shape) {
    return std::ranges::count(sample_.searched, shape.sizes(), &MatmulShape::sizes) != 0;
  });
  if (sample_.held_out.empty()) return std::nullopt;
  const gen::MatmulKeys::When when = family_.conditions(library_);
  return Part{family_.name(), timed_shapes(sample_.held_out, threads_),
              space_.with_conditions(space_.start(), when), space_.with_conditions(best_rules, when)};
}

}  // namespace tilewright::tuning
