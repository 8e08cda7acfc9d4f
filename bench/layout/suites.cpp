// The suites that time pack, unpack and pad. Rates count the bytes of the result.
#include <cstring>
#include <random>
#include <stdexcept>

#include "layout/problem.h"
#include "tilewright/layout.h"

namespace tilewright::bench {
namespace {

void require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
std::function<void()> our_call(const LayoutProblem& problem, const void* from, void* to) {
  const Indices plain = problem.shape, other = problem.other_shape();
  const Tiling tiling = {problem.positions, problem.tiles, problem.permutation};
  const bool unpacking = problem.operation == Operation::unpack;
  const auto source = view(static_cast<const T*>(from), unpacking ? other : plain);
  const auto out = view(static_cast<T*>(to), unpacking ? plain : other);
  if (unpacking) return [=] { require(unpack(source, out, tiling)); };
  if (problem.operation == Operation::pack) return [=] { require(pack(source, out, tiling, T{0})); };
  return [=] { require(pad(source, out, {0, 1, 1, 0}, {0, 1, 1, 0}, T{0})); };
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
struct Buffers {
  explicit Buffers(std::size_t bytes)
      : source(random_source(bytes)), out(allocate(bytes)), expected(allocate(bytes)) {}

  /// With ours and the plain loop.
  Case case_of(const LayoutProblem& problem, const std::string& group, Role loop_role) const {
    const std::size_t bytes = problem.out_bytes();
    const int size = size_of(problem.type);
    const auto call = size == 1   ? our_call<std::uint8_t>
                      : size == 2 ? our_call<std::uint16_t>
                                  : our_call<float>;
    plain_loop(problem, source.get(), expected.get())();
    return {group,
            problem.name,
            static_cast<double>(bytes),
            {{kOurs, Role::ours, instruction_set(), call(problem, source.get(), out.get())},
             {"plain loop", loop_role, "-O3", plain_loop(problem, source.get(), out.get())}},
            [=, this] { std::memset(out.get(), 0xff, bytes); },
            [=, this](const Contender& contender) {
              return std::memcmp(out.get(), (contender.name == "memcpy" ? source : expected).get(), bytes) ==
                     0;
            }};
  }

  std::shared_ptr<void> source, out, expected;
};

void run_layouts(Session& session) {
  const auto group_of = [](const LayoutProblem& each) {
    return each.keeps_innermost() ? "keeps" : "transposes";
  };
  std::vector<LayoutProblem> problems = layout_problems();
  std::erase_if(problems,
                [&](const LayoutProblem& each) { return !session.wants_case(group_of(each), each.name); });
  std::size_t most = 0;
  for (const LayoutProblem& each : problems) most = std::max({most, each.source_bytes(), each.out_bytes()});
  const Buffers buffers(most);
  void* source = buffers.source.get();
  void* out = buffers.out.get();
  for (const LayoutProblem& problem : problems) {
    Case measured = buffers.case_of(problem, group_of(problem), Role::shown);
    measured.contenders.push_back(
        {"memcpy", Role::peer, "", [=, bytes = problem.out_bytes()] { std::memcpy(out, source, bytes); }});
    if (session.wants_contender("oneDNN")) add_onednn_reorders(problem, source, out, measured);
    session.measure(std::move(measured));
  }
}

void run_small_pack(Session& session) {
  const LayoutProblem problem = {"pack f32 13x15", Operation::pack, ElementType::f32, {13, 15}, {0, 1},
                                 {8, 2},           {0, 1}};
  if (!session.wants_case("small", problem.name)) return;
  const Buffers buffers(problem.out_bytes());
  Case measured = buffers.case_of(problem, "small", Role::peer);
  measured.contenders.push_back({"constant loop", Role::shown, "-O3", [&] {
                                   constant_loop(static_cast<const float*>(buffers.source.get()),
                                                 static_cast<float*>(buffers.out.get()));
                                 }});
  session.measure(std::move(measured));
}

const bool kAdded = add_suites({
    {"layouts",
     "pack, unpack and pad against memcpy; groups keep or transpose the innermost dimension",
     "GB/s",
     {kOurs, "memcpy", "oneDNN", "plain loop"},
     run_layouts},
    {"small-pack",
     "a 13x15 pack into 8x2 tiles, validation included, against a plain loop",
     "GB/s",
     {kOurs, "plain loop", "constant loop"},
     run_small_pack},
});

}  // namespace
}  // namespace tilewright::bench
