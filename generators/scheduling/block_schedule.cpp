#include "scheduling/block_schedule.h"

#include <numeric>

#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;

/// Vectors across n, and a statement for each vector and row.
Stage spread(Stage loops, const Var& n, const Var& m, int lanes) {
  const Var lane("lane");
  if (lanes > 1) loops.split(n, n, lane, lanes, TailStrategy::GuardWithIf).vectorize(lane);
  return loops.unroll(n).unroll(m);
}

/// As `spread`, with the reduction over `terms.x` inside each lane.
void spread_terms(Stage loops, const RDom& terms, const Var& n, const Var& m, int lanes) {
  lanes > 1 ? loops.atomic().vectorize(terms.x) : loops.unroll(terms.x);
  spread(loops, n, m, lanes);
}

/// Without vectors, a few columns already fill the registers, and unrolling would only make LLVM spill.
void schedule_scalar_tile(BlockMatmulAlgorithm& matmul) {
  constexpr int kColumns = 4;
  const Var& n = matmul.n;
  const Var& m = matmul.m;
  const Var pass("pass");
  Stage steps = matmul.sums.update();
  steps.split(n, pass, n, kColumns, TailStrategy::RoundUp).reorder(n, m, pass, matmul.step);
  spread(steps, n, m, 1).rename(matmul.step, RVar(kStepLoop));
  spread(matmul.dot.compute_at(matmul.sums, pass).store_in(MemoryType::Register), n, m, 1);
  spread(matmul.dot.update().reorder(n, m, matmul.terms.x, matmul.terms.y), n, m, 1);
}

}  // namespace

int row_pass_columns(const TileShape& shape) {
  constexpr int kVectors = 4;
  const int most = std::max(kVectors * shape.lanes, detail::kPanelColumns);
  return shape.columns <= most ? shape.columns : std::gcd(shape.columns, most);
}

ByteSums byte_sums_for(const Machine& machine) {
  if (machine.has(detail::kByteMatrixProduct)) return {.is_signed = true, .expanded_run = kSquareDepth};
  if (machine.has(detail::kSignedByteDotProduct)) return {.is_signed = true};
  if (machine.has(detail::kMixedByteDotProduct)) return {};
  // Other vector units than x86's multiply signed bytes into 16 bits.
  if (detail::row_of(machine.isa).architecture != detail::Architecture::x86_64 && machine.lanes(4) > 1)
    return {.is_signed = true, .neighbours = 1};
  // Halide selects AVX2's product of pairs under AVX-512 too, but only for vectors of AVX2's width.
  const bool has_pairs = machine.has(detail::kBytePairProduct) || machine.has(detail::kMasksAnyElement);
  return {.neighbours = has_pairs ? 2 : machine.lanes(4) > 1 ? 1 : 0};
}

Func schedule_block_out(BlockMatmulAlgorithm& matmul, const TileShape& shape, const Machine& machine) {
  // Arm's stores take turns in its vector pipes, and its registers hold two rows of both kinds of sum.
  if (!machine.has(detail::kSignedByteDotProduct) || shape.rows > 2 || shape.columns > detail::kPanelColumns)
    return matmul.sums;
  Func out = matmul.sums.in();
  spread(out, matmul.n, matmul.m, shape.lanes);
  matmul.sums.compute_at(out, Var::outermost()).store_in(MemoryType::Register);
  return out;
}

void schedule_block_tile(BlockMatmulAlgorithm& matmul, const TileShape& shape, const Machine& machine) {
  if (machine.lanes(4) == 1) return schedule_scalar_tile(matmul);
  const Var& n = matmul.n;
  const Var& m = matmul.m;
  const int lanes = shape.lanes;
  // The sums change once in a group, so they can stay in memory and leave the registers to the dot products.
  spread(matmul.sums, n, m, lanes);

  // One row is wide so as to read several panels at once. Registers hold only a few vectors of it, beside
  // what is being decoded, so it takes several passes.
  const Var pass("pass");
  const bool is_one_row = shape.rows == 1;
  const int width = is_one_row ? row_pass_columns(shape) : shape.columns;
  Stage steps = matmul.sums.update();
  steps.split(n, pass, n, width, TailStrategy::RoundUp).reorder(n, m, pass, matmul.step);
  spread(steps, n, m, lanes).rename(matmul.step, RVar(kStepLoop));

  spread(matmul.dot.compute_at(matmul.sums, pass).store_in(MemoryType::Register), n, m, lanes);
  spread_terms(matmul.dot.update().reorder(matmul.terms.x, n, m, matmul.terms.y), matmul.terms, n, m, lanes);
  // With chains of only two quads, LLVM would start on the next before it has finished one, and spill.
  const bool has_short_chains =
      matmul.narrow && byte_sums_for(machine).is_signed && matmul.narrow->length == 2;
  if (!has_short_chains) matmul.dot.update().unroll(matmul.terms.y);
  Func& codes = matmul.codes;
  codes.store_in(MemoryType::Register).vectorize(matmul.byte, shape.dot_group * lanes).unroll(matmul.byte);
  if (!matmul.narrow) {
    codes.compute_at(matmul.dot, matmul.terms.y);
    // One load of the lhs then serves four quads.
    if (machine.has(detail::kMultipliesByLane) && shape.dot_group == detail::kQuad) {
      matmul.lhs_codes.compute_at(matmul.sums, pass).store_in(MemoryType::Register);
      matmul.lhs_codes.vectorize(matmul.byte, machine.vector_bytes).unroll(matmul.byte).unroll(m);
    }
    return;
  }

  auto& [length, part, chain, neighbours, quads, products, narrow] = *matmul.narrow;
  spread(narrow.store_in(MemoryType::Register).vectorize(part), n, m, lanes).unroll(chain);
  Stage chains = narrow.update().vectorize(part).unroll(chain);
  if (is_one_row && !byte_sums_for(machine).is_signed) {
    // Each vector of codes is then used up as soon as it is loaded.
    const RVar pair("pair");
    const RVar turn("turn");
    narrow.compute_at(matmul.sums, pass);
    const Var lane("lane");
    chains.split(quads, pair, turn, 2).split(n, n, lane, lanes).reorder(part, lane, turn, chain, n, m, pair);
    chains.vectorize(lane).unroll(turn).unroll(n).unroll(m).unroll(pair);
    codes.compute_at(narrow, turn);
    products.compute_at(narrow, turn);
  } else {
    narrow.compute_at(matmul.dot, matmul.terms.y);
    spread(chains.reorder(part, n, m, quads), n, m, lanes).unroll(quads);
    codes.compute_at(narrow, quads);
    products.compute_at(narrow, n);
  }
  products.store_in(MemoryType::Register).vectorize(part).vectorize(n);
  products.update().reorder(neighbours, part, n).atomic().vectorize(neighbours).vectorize(part).vectorize(n);
}

void schedule_decoding_tile(MatmulAlgorithm& matmul, const TileShape& shape) {
  const Var& n = matmul.n;
  const Var& m = matmul.m;
  spread(matmul.out, n, m, shape.lanes);
  matmul.sums.compute_at(matmul.out, Var::outermost()).store_in(MemoryType::Register);
  spread(matmul.sums, n, m, shape.lanes);
  // A turn adds one product to each sum. With more, LLVM could reorder them, and change the bits.
  const RVar quad("quad");
  const RVar j("j");
  Stage steps = matmul.sums.update();
  steps.split(matmul.k.x, quad, j, detail::kQuad).reorder(m, n, j, quad, matmul.k.y);
  spread(steps, n, m, shape.lanes).rename(matmul.k.y, RVar(kStepLoop));
}

Func by_panels(Func row, const TileShape& shape) {
  const Var n("n");
  const Var panel("panel");
  Func panels("panels");
  panels(n, panel) = row(panel * detail::kPanelColumns + n, 0);
  spread(panels, n, panel, shape.lanes);
  row.compute_at(panels, Var::outermost()).store_in(MemoryType::Stack);
  return panels;
}

void schedule_expansion(Func& to, int lanes, bool is_floats) {
  const Var n = to.args()[0];
  const Var line = to.args()[1];
  // Floats are four times as many lines, so only those of one quad are unrolled.
  if (is_floats) to.split(line, Var("quad"), line, detail::kQuad, TailStrategy::RoundUp);
  if (lanes > 1) spread(to, n, line, lanes);
  if (lanes == 1) to.reorder(line, n).unroll(line);
}

void schedule_quantizing(QuantizeGroups& quantize, int group, int lanes) {
  quantize.scale.compute_root();
  quantize.code.compute_root();
  quantize.largest.compute_at(quantize.scale, quantize.g).store_in(MemoryType::Register);
  quantize.start.compute_root();
  quantize.total.compute_at(quantize.start, quantize.g).store_in(MemoryType::Register);
  if (lanes == 1) return;
  quantize.code.vectorize(quantize.k, group, TailStrategy::RoundUp);
  quantize.largest.update().atomic().vectorize(quantize.in_group);
  quantize.total.vectorize(quantize.j)
      .update()
      .reorder(quantize.j, quantize.quads)
      .vectorize(quantize.j)
      .unroll(quantize.quads);
}

}  // namespace tilewright::gen
