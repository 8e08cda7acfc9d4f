#include "tuning/spaces/walk_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tilewright::tuning {
namespace {

using detail::Side;
using detail::WalkRule;
using std::int64_t;

/// A key that takes the powers of two in a range.
struct SizeKnob {
  const char* key;
  const char* name;
  int64_t WalkRule::* member;
  int64_t least;
  int64_t most;
};

constexpr SizeKnob kSizeKnobs[] = {{"tile", "tile", &WalkRule::tile_bytes, 32, 4096},
                                   {"tile", "ways", &WalkRule::ways, 4, 64},
                                   {"block", "read", &WalkRule::read_bytes, 64, 1 << 16},
                                   {"block", "write", &WalkRule::write_bytes, 64, 1 << 16},
                                   {"block", "block", &WalkRule::block_bytes, 1024, 1 << 24},
                                   {"threads", "thread", &WalkRule::thread_bytes, 4096, 1 << 30}};

gen::WalkKeys read_walk(const std::string& rules) {
  return gen::read_walk_keys(gen::parse_rules(rules)).at(0);
}

Side opposite(Side side) { return side == Side::from ? Side::to : Side::from; }

}  // namespace

std::string WalkSpace::start() const { return gen::walk_key_table().write(start_); }

std::vector<Knob> WalkSpace::knobs() const {
  std::vector<Knob> knobs;
  for (const SizeKnob& knob : kSizeKnobs) knobs.push_back({knob.key});
  knobs.push_back({"order"});
  return knobs;
}

std::vector<Change> WalkSpace::changes(std::size_t knob, const std::string& rules) const {
  const gen::WalkKeys now = read_walk(rules);
  std::vector<Change> changes;
  const auto add = [&](const std::string& label, const auto& edit) {
    gen::WalkKeys keys = now;
    edit(keys.rule);
    changes.push_back({label, [keys] { return gen::walk_key_table().write(keys); }});
  };
  if (knob == std::size(kSizeKnobs)) {
    add("tile_order", [](WalkRule& rule) { rule.tile_order = opposite(rule.tile_order); });
    add("block_order", [](WalkRule& rule) { rule.block_order = opposite(rule.block_order); });
    add("mirror", [](WalkRule& rule) { rule.mirrors = !rule.mirrors; });
    // A timing does not see what streaming costs the next reader, so it may not start at a smaller size.
    if (start_.rule.streams) add("stream", [](WalkRule& rule) { rule.streams = !rule.streams; });
    return changes;
  }
  const SizeKnob& sized = kSizeKnobs[knob];
  // A block that is read and written must fit in L2, and nothing changes past the size of the whole move.
  const int64_t room = sized.member == &WalkRule::block_bytes ? hardware_.l2_bytes / 2 : sized.most;
  const int64_t most = std::min({sized.most, room, std::max(now.rule.most_bytes, sized.least)});
  std::vector<int64_t> sizes;
  for (int64_t size = sized.least; size <= most; size *= 2) sizes.push_back(size);
  std::ranges::stable_sort(sizes, {}, [&](int64_t size) {
    return std::abs(std::abs(std::log2(static_cast<double>(size) /
                                       static_cast<double>(std::min(now.rule.*sized.member, most)))) -
                    1.6);
  });
  for (const int64_t size : sizes)
    add(fmt::format("{} = {}", sized.name, size), [&](WalkRule& rule) { rule.*sized.member = size; });
  return changes;
}

std::optional<std::string> WalkSpace::signature(const std::string& rules) const {
  gen::WalkKeys keys = read_walk(rules);
  WalkRule& rule = keys.rule;
  const bool is_one_block = rule.block_bytes >= rule.most_bytes;
  if (is_one_block) rule.read_bytes = rule.write_bytes = rule.block_bytes = rule.most_bytes;
  if (is_one_block || hardware_.threads == 1 || rule.thread_bytes > rule.most_bytes / 2)
    rule.thread_bytes = rule.most_bytes;
  return gen::walk_key_table().write(keys);
}

}  // namespace tilewright::tuning
