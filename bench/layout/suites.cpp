// The suites that time pack, unpack and pad. Rates count the bytes of the result.
#include <algorithm>
#include <cstring>
#include <random>

#include "contract/isa.h"
#include "contract/move_table.h"
#include "harness/require.h"
#include "layout/problem.h"
#include "tilewright/layout.h"

namespace tilewright::bench {
namespace {

template <class T>
std::function<void()> our_call(const LayoutProblem& problem, const void* from, void* to,
                               const Context& context) {
  const Indices plain = problem.shape, other = problem.other_shape();
  const Tiling tiling = {problem.positions, problem.tiles, problem.permutation};
  const bool unpacking = problem.operation == Operation::unpack;
  const auto source = view(static_cast<const T*>(from), unpacking ? other : plain);
  const auto out = view(static_cast<T*>(to), unpacking ? plain : other);
  if (unpacking) return [=] { require(unpack(source, out, tiling, context)); };
  if (problem.operation == Operation::pack) return [=] { require(pack(source, out, tiling, T{0}, context)); };
  return [=] { require(pad(source, out, {0, 1, 1, 0}, {0, 1, 1, 0}, T{0}, context)); };
}

/// Random bits that are a normal number in every type, since oneDNN may not keep a NaN or a denormal.
std::shared_ptr<void> random_source(std::size_t bytes) {
  const std::shared_ptr<void> memory = allocate(bytes);
  std::mt19937_64 random(1);
  for (std::size_t i = 0; i <= bytes / 8; ++i)
    static_cast<std::uint64_t*>(memory.get())[i] = (random() & 0xbfffbfffbfffbfff) | 0x1000100010001000;
  return memory;
}

/// Shared by every case, because fresh pages would cost more than the timing does.
class Buffers {
 public:
  explicit Buffers(std::span<const LayoutProblem> problems) {
    std::size_t bytes = 0;
    for (const LayoutProblem& each : problems)
      bytes = std::max(bytes, std::max(each.source_bytes(), each.out_bytes()) + each.offset);
    source_ = random_source(bytes);
    out_ = allocate(bytes);
    expected_ = allocate(bytes);
  }

  std::byte* source(const LayoutProblem& problem) const {
    return static_cast<std::byte*>(source_.get()) + problem.offset;
  }
  std::byte* out(const LayoutProblem& problem) const {
    return static_cast<std::byte*>(out_.get()) + problem.offset;
  }

  /// With ours as its one contender.
  Case case_of(const LayoutProblem& problem, const Context& context) const {
    const std::size_t bytes = problem.out_bytes();
    const int size = size_of(problem.type);
    const auto call = size == 1   ? our_call<std::uint8_t>
                      : size == 2 ? our_call<std::uint16_t>
                      : size == 4 ? our_call<float>
                                  : our_call<double>;
    const void* from = source(problem);
    void* to = out(problem);
    plain_loop(problem, from, expected_.get())();
    return {problem.group,
            problem.name,
            static_cast<double>(bytes),
            {{kOurs, Role::ours, instruction_set(), call(problem, from, to, context)}},
            [=] { std::memset(to, 0xff, bytes); },
            [=, this](const Contender& contender) {
              return std::memcmp(to, contender.name == "memcpy" ? from : expected_.get(), bytes) == 0;
            }};
  }

  Contender loop_of(const LayoutProblem& problem, Role role) const {
    return {"plain loop", role, "-O3", plain_loop(problem, source(problem), out(problem))};
  }

 private:
  std::shared_ptr<void> source_, out_, expected_;
};

/// Each thread copies an equal part.
std::function<void()> memcpy_call(const std::byte* from, std::byte* to, std::size_t bytes,
                                  const Context& context) {
  if (context.threads == 1) return [=] { std::memcpy(to, from, bytes); };
  const auto copy_part = [=](std::int64_t part) {
    const std::size_t first = bytes * part / context.threads, end = bytes * (part + 1) / context.threads;
    std::memcpy(to + first, from + first, end - first);
  };
  return [=] { require(parallel_for(context.threads, copy_part, context)); };
}

void add_wanted(const Session& session, const std::vector<LayoutProblem>& more,
                std::vector<LayoutProblem>& to) {
  std::ranges::copy_if(more, std::back_inserter(to),
                       [&](const LayoutProblem& each) { return session.wants_case(each.group, each.name); });
}

void run_layouts(Session& session) {
  using enum ElementType;
  const Context context = {.threads = session.conditions().threads};
  std::vector<LayoutProblem> problems;
  for (const std::int64_t bytes : {256 << 10, 4 << 20, 64 << 20}) {
    for (const ElementType type : {f64, f32, bf16, i8}) {
      for (const Variant variant : {Variant::even, Variant::ragged, Variant::unaligned})
        add_wanted(session, layout_problems(type, bytes, variant), problems);
    }
  }
  const Buffers buffers(problems);
  for (const LayoutProblem& problem : problems) {
    std::byte* source = buffers.source(problem);
    std::byte* out = buffers.out(problem);
    Case measured = buffers.case_of(problem, context);
    measured.contenders.push_back(buffers.loop_of(problem, Role::shown));
    measured.contenders.push_back(
        {"memcpy", Role::peer, "", memcpy_call(source, out, problem.out_bytes(), context)});
    if (session.wants_contender("oneDNN")) add_onednn_reorders(problem, source, out, measured);
    session.measure(std::move(measured));
  }
}

/// Our f32 pack, with the rules that stream passed over.
std::function<void()> unstreamed_pack(const LayoutProblem& problem, const void* from, void* to) {
  detail::Mover mover = *detail::select_mover(detail::move_table<4>(), detail::usable_isas());
  mover.stream = nullptr;
  return [=, packed = problem.other_shape()] {
    const float zero = 0;
    require(detail::pack({{&mover, 1}}, {from, problem.shape, {}}, {to, packed, {}},
                         {problem.positions, problem.tiles, problem.permutation}, &zero, {.threads = 1}));
  };
}

void run_pack_then_read(Session& session) {
  std::vector<LayoutProblem> problems;
  for (const std::int64_t megabytes : {0, 1, 4, 8, 16, 32, 64})
    add_wanted(session,
               layout_problems(ElementType::f32, std::max<std::int64_t>(megabytes << 20, 256 << 10),
                               Variant::unaligned),
               problems);
  std::erase_if(problems, [](const LayoutProblem& each) { return each.operation != Operation::pack; });
  const Buffers buffers(problems);
  for (const LayoutProblem& problem : problems) {
    Case measured = buffers.case_of(problem, {.threads = 1});
    measured.contenders.push_back({"unstreamed", Role::peer, "",
                                   unstreamed_pack(problem, buffers.source(problem), buffers.out(problem))});
    for (Contender& contender : measured.contenders) {
      contender.run = [pack = contender.run, out = buffers.out(problem), bytes = problem.out_bytes()] {
        pack();
        read_through(out, bytes);
      };
    }
    session.measure(std::move(measured));
  }
}

void run_small_pack(Session& session) {
  const LayoutProblem problem = {
      "pack f32 13x15", Operation::pack, ElementType::f32, {13, 15}, {0, 1}, {8, 2}, {0, 1}, 0, "small"};
  if (!session.wants_case("small", problem.name)) return;
  const Buffers buffers({&problem, 1});
  Case measured = buffers.case_of(problem, {});
  measured.contenders.push_back(buffers.loop_of(problem, Role::peer));
  measured.contenders.push_back({"constant loop", Role::shown, "-O3", [&] {
                                   constant_loop(reinterpret_cast<const float*>(buffers.source(problem)),
                                                 reinterpret_cast<float*>(buffers.out(problem)));
                                 }});
  session.measure(std::move(measured));
}

const bool kAdded = add_suites({
    {"layouts",
     "pack, unpack and pad against memcpy, in groups by size",
     "GB/s",
     {kOurs, "memcpy", "oneDNN", "plain loop"},
     run_layouts,
     Peak::none,
     {{1}, {2}, {1, "avx2"}}},
    {"pack-then-read",
     "a pack and one read of its result, against the same with no streaming stores",
     "GB/s",
     {kOurs, "unstreamed"},
     run_pack_then_read},
    {"small-pack",
     "a 13x15 pack into 8x2 tiles, validation included, against a plain loop",
     "GB/s",
     {kOurs, "plain loop", "constant loop"},
     run_small_pack},
});

}  // namespace
}  // namespace tilewright::bench
