#include "program/lower/blocks.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "program/graph/patterns.h"

namespace tilewright::gen {
namespace {

// From the map after attention's second product, the reduction is three nodes back.
constexpr int kMostNodesToReduction = 3;

class RunFinder {
 public:
  RunFinder(const std::unordered_map<Tensor, int>& uses, const std::function<bool(Tensor)>& may_join)
      : uses_(uses), may_join_(may_join) {}

  // Grows a run backwards from `last`. A node joins once all that read it have.
  std::optional<BlockedRun> run_ending_at(Tensor last) {
    if (last->as<node::Reduce>() || !is_free(last)) return std::nullopt;
    BlockedRun run = {{last}, loops_shared_with_a_reduction(last, kMostNodesToReduction)};
    std::unordered_map<Tensor, int> readers;
    for (std::size_t next = 0; next < run.members.size() && run.loops > 0; ++next) {
      const Node& member = *run.members[next];
      for (std::size_t i = 0; i < member.inputs.size(); ++i) {
        const Tensor input = member.inputs[i];
        if (!is_free(input) || shared_leading_dims(member, i) < run.loops ||
            ++readers[input] != uses_.at(input))
          continue;
        // One that can end a run of smaller blocks is left to do so.
        if (loops_shared_with_a_reduction(input, kMostNodesToReduction) <= run.loops)
          run.members.push_back(input);
      }
    }
    // A reduction with a map after it is one kernel anyway.
    const auto reduces = [](Tensor member) { return member->as<node::Reduce>() != nullptr; };
    const auto reduction = std::ranges::find_if(run.members, reduces);
    if (reduction == run.members.end() || (run.members.size() == 2 && (*reduction)->rank() == last->rank()))
      return std::nullopt;
    std::ranges::reverse(run.members);
    taken_.insert(run.members.begin(), run.members.end());
    return run;
  }

 private:
  bool is_free(Tensor node) const { return !taken_.contains(node) && may_join_(node); }

  std::size_t loops_shared_with_a_reduction(Tensor node, int depth) const {
    std::size_t most = 0;
    for (std::size_t i = 0; i < node->inputs.size() && depth > 0; ++i) {
      const Tensor input = node->inputs[i];
      if (!is_free(input)) continue;
      const std::size_t further =
          input->as<node::Reduce>() ? input->rank() : loops_shared_with_a_reduction(input, depth - 1);
      most = std::max(most, std::min(shared_leading_dims(*node, i), further));
    }
    return most;
  }

  const std::unordered_map<Tensor, int>& uses_;
  const std::function<bool(Tensor)>& may_join_;
  std::unordered_set<Tensor> taken_;
};

}  // namespace

std::size_t shared_leading_dims(const Node& node, std::size_t input) {
  const IndexingMap of_input = loops_of_input(node, input);
  std::size_t count = 0;
  for (const int loop : loops_of_result(node)) {
    // A loop that indexes the input twice would need two of its dimensions cut.
    if (count == of_input.size() || of_input[count] != loop || std::ranges::count(of_input, loop) != 1) break;
    ++count;
  }
  return count;
}

std::vector<BlockedRun> find_blocked_runs(const std::vector<Tensor>& nodes,
                                          const std::unordered_map<Tensor, int>& uses,
                                          const std::function<bool(Tensor)>& may_join) {
  std::vector<BlockedRun> runs;
  if (std::ranges::none_of(nodes, [](Tensor node) { return node->as<node::Reduce>() != nullptr; }))
    return runs;
  RunFinder finder(uses, may_join);
  for (const Tensor node : std::views::reverse(nodes)) {
    if (std::optional<BlockedRun> run = finder.run_ending_at(node)) runs.push_back(std::move(*run));
  }
  return runs;
}

}  // namespace tilewright::gen
