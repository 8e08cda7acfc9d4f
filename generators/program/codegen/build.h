// A program under a schedule: a plan for each of some machines, and the constants and kernels that they
// share. `run` compiles it just in time, `compile` writes it to a library, and `explain` prints it.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "kernels/matmul_kernels.h"
#include "program/lower/lower.h"
#include "program/lower/plan_writer.h"
#include "program/program.h"
#include "tilewright/c_api.h"

namespace tilewright::gen {

class Build {
 public:
  // Pairs of a place in the group and a kernel's number.
  using Group = std::vector<std::pair<int, int>>;

  struct Variant {
    LoweredProgram steps;
    detail::Cpu cpu;  // that it is for, or `other` for any
    WrittenPlan plan = {};
    std::set<Isa> kernel_isas = {};
  };

  // `machines` come from the baseline up. With no `cpu`, each also has a variant for every family with tuned
  // rules. A call takes the last variant that suits it, and one that would change nothing is left out. Only
  // the kernels are listed that a call may need when its sizes are as `known` says. The program must outlive
  // this. Throws InputError and ScheduleError.
  Build(Program& program, const Schedule& schedule, const std::vector<Machine>& machines,
        std::optional<detail::Cpu> cpu, const KnownSize& known = constant_size);

  const std::deque<Variant>& variants() const { return variants_; }
  const ConstantPool& constants() const { return constants_; }
  const std::vector<KernelRecipe>& kernels() const { return kernels_; }
  // With the number of each.
  const std::map<Group, int>& groups() const { return groups_; }
  std::size_t kernel_count() const { return kernels_.size(); }

  // Lowers the kernels that are compiled for `isa`. The module's last function is `symbol`, which takes a
  // Link and stores those of them that are in its group.
  Halide::Module module(Isa isa, const std::string& symbol) const;

 private:
  void add_variant(Program& program, Rules& rules, std::span<Rules> machines, const KnownSize& known);
  int add_group(const std::vector<KernelRecipe>& recipes, Variant& variant);
  void add_kernels(MatmulStep& step, const KnownSize& known, Variant& variant);

  ConstantPool constants_;
  std::deque<Variant> variants_;
  std::vector<KernelRecipe> kernels_;
  std::map<std::string, int> kernel_numbers_;
  std::map<Group, int> groups_;
};

// `known`, with the sizes inside each loop being those of its first block.
KnownSize in_first_block(const Graph& graph, KnownSize known);

// The sizes that follow from the shapes and the scalars of `arguments`, which must outlive the result.
KnownSize sizes_given(const Graph& graph, std::span<const tilewright_view> arguments);

}  // namespace tilewright::gen
