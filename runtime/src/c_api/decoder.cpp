#include "c_api/decoder.h"

namespace tilewright::c_api {
namespace {

static_assert(TILEWRIGHT_PAIRS_HALVES == static_cast<int>(RotaryPairs::halves));

template <class T, std::size_t Rank>
Status read_typed(const char* operation, const char* name, const tilewright_view* view, View<T, Rank>& result,
                  ElementType type = ElementType::f32) {
  TILEWRIGHT_TRY(check_view(operation, name, view, Rank, Rank));
  TILEWRIGHT_TRY(check_is(operation, name, type_of(*view), type));
  result.data = static_cast<T*>(const_cast<void*>(view->data));
  read_dims(*view, result.shape.data(), result.strides.data());
  return {};
}

Status normalize(const tilewright_view* source, const tilewright_view* weight, const tilewright_view* out,
                 float epsilon, const Context& context) {
  View<const float, 2> from;
  View<const float, 1> weights;
  View<float, 2> to;
  TILEWRIGHT_TRY(read_typed("rms_norm", "source", source, from));
  TILEWRIGHT_TRY(read_typed("rms_norm", "weight", weight, weights));
  TILEWRIGHT_TRY(read_typed("rms_norm", "out", out, to));
  return rms_norm(from, weights, to, epsilon, context);
}

Status turn(const tilewright_view* heads, const tilewright_view* frequencies, int64_t first_position,
            RotaryPairs pairs, const Context& context) {
  View<float, 3> turned;
  View<const float, 1> rates;
  TILEWRIGHT_TRY(read_typed("rotary_embedding", "heads", heads, turned));
  TILEWRIGHT_TRY(read_typed("rotary_embedding", "frequencies", frequencies, rates));
  return rotary_embedding(turned, rates, first_position, pairs, context);
}

}  // namespace

Status attention(RhsType cache, const AttentionOperands& operands, const AttentionOptions& options,
                 Query query) {
  View<const float, 3> queries;
  detail::Cached keys;
  detail::Cached values;
  View<float, 3> out;
  keys.type = values.type = cache.type;
  TILEWRIGHT_TRY(read_typed("attention", "queries", operands.queries, queries));
  TILEWRIGHT_TRY(read_typed("attention", "keys", operands.keys, keys.view, cache.type));
  TILEWRIGHT_TRY(read_typed("attention", "values", operands.values, values.view, cache.type));
  TILEWRIGHT_TRY(read_typed("attention", "out", operands.out, out));
  if (query.wanted) TILEWRIGHT_TRY(require("attention", "bytes", query.bytes));
  return detail::attention(cache.table, queries, keys, values, out, options, query.bytes);
}

}  // namespace tilewright::c_api

namespace c = tilewright::c_api;

tilewright_status tilewright_rms_norm(const tilewright_view* source, const tilewright_view* weight,
                                      const tilewright_view* out, float epsilon,
                                      const tilewright_context* context) {
  return c::to_c(c::normalize(source, weight, out, epsilon, c::context_of(context)));
}

tilewright_status tilewright_rotary_embedding(const tilewright_view* heads,
                                              const tilewright_view* frequencies, int64_t first_position,
                                              tilewright_rotary_pairs pairs,
                                              const tilewright_context* context) {
  return c::to_c(c::turn(heads, frequencies, first_position, static_cast<tilewright::RotaryPairs>(pairs),
                         c::context_of(context)));
}
