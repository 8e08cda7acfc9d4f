// One [[matmul]] rule of the stock library, on one shape or on the samples of a family.
#pragma once

#include "tuning/families/sampling.h"
#include "tuning/measure/workload.h"
#include "tuning/spaces/matmul_space.h"

namespace tilewright::tuning {

class MatmulWorkload : public Workload {
 public:
  /// The search starts from `start`, and keeps its `when`.
  MatmulWorkload(const gen::MatmulKeys& start, const MatmulShape& shape, const LibraryRules& library,
                 const Target& target)
      : MatmulWorkload(start, shape, {shape}, {}, library, target) {}

  const Space& space() const override { return space_; }
  Message opening() const override { return opening_; }
  Payload payload(const std::string& rules) const override;

 protected:
  /// `samples` are as in MatmulSubject.
  MatmulWorkload(const gen::MatmulKeys& start, const MatmulShape& largest,
                 const std::vector<MatmulShape>& searched, std::vector<detail::Contraction> samples,
                 const LibraryRules& library, const Target& target);

  Payload payload_of(const std::vector<gen::MatmulSchedule>& schedules) const;

  MatmulSpace space_;

 private:
  Message opening_;
  std::vector<gen::KernelRecipe> stages_;
};

class FamilyWorkload : public MatmulWorkload {
 public:
  /// It borrows `library`.
  FamilyWorkload(const Family& family, const FamilySample& sample, const LibraryRules& library,
                 const Target& target);

  Payload payload(const std::string& rules) const override;
  Message held_out_opening() const override;
  std::optional<Part> narrow(const std::vector<bool>& much_slower, const std::string& best_rules) override;

 private:
  Family family_;  // or the part that it was narrowed to
  FamilySample sample_;
  const LibraryRules& library_;
  int threads_;
};

}  // namespace tilewright::tuning
