#include "weights/packing_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "contract/block_coding.h"
#include "contract/select.h"
#include "host/system.h"
#include "tilewright/layout.h"
#include "weights/header_writer.h"
#include "weights/matrix_reader.h"

namespace tilewright::gen::packing {
namespace {

using detail::kCacheLine;
using std::int64_t;
using Patterns = std::vector<std::string>;

/// Followed by the name of a joined tensor.
constexpr std::string_view kJoinedKeyPrefix = "tilewright.joined.";
constexpr int64_t kMaxEmptyColumns = 1 << 24;

bool is_matrix(const Model::Tensor& tensor) {
  if (tensor.packed_blocks) return true;
  if (tensor.raw_blocks) return tensor.shape.size() == 2;
  return (tensor.packed || (tensor.shape.size() == 2 && tensor.dtype->type)) &&
         table_of(Part{&tensor}.type()) != nullptr;
}

bool matches(const Patterns& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || host::matches_wildcards(pattern, name);
  });
}

/// A pattern that matches nothing is a slip, and would give a file that is silently not what was meant.
void check_patterns(const Model& model, std::string_view option, const Patterns& patterns) {
  for (const std::string& pattern : patterns) {
    const auto hit = [&](const Model::Tensor& each) {
      return is_matrix(each) && matches({pattern}, each.name);
    };
    if (std::ranges::none_of(model.tensors(), hit))
      model.refuse(
          fmt::format("{} '{}' matches the whole name of no matrix that can be packed", option, pattern));
  }
}

bool is_chosen(const PackingOptions& options, const Model::Tensor& tensor) {
  // What an earlier run left plain was left so on purpose.
  const bool by_default = !tensor.is_from_pack || tensor.packed;
  return is_matrix(tensor) && !matches(options.excluded, tensor.name) &&
         (options.included.empty() ? by_default : matches(options.included, tensor.name));
}

/// Turns an entry that would be packed into one that is quantized, or notes why it cannot be.
void try_to_quantize(BlockFormat format, Entry& entry) {
  constexpr int kNBitsBlock = 32;
  const Part& part = entry.parts.front();
  const int block = detail::row_of(format).block;
  if (!detail::is_block_operand(part.type())) {
    entry.note = "not quantized, as only f32, f16 and bf16 can be";
  } else if (block != 0 && part.k() % block != 0) {
    entry.note = fmt::format("not quantized, as its k of {} is not a multiple of {}", part.k(), block);
  } else {
    entry.method = Method::quantize;
    entry.blocks = {.format = format, .block = block == 0 ? kNBitsBlock : 0};
  }
}

Entry entry_of(const Model& model, const PackingOptions& options, const Model::Tensor& tensor) {
  const Part part = {&tensor, is_matrix(tensor) && matches(options.k_by_n, tensor.name)};
  if (part.is_k_by_n && tensor.raw_blocks)
    model.refuse(
        fmt::format("--k-by-n matches '{}', but a block-quantized matrix is always N x K", tensor.name));
  const bool chosen = is_chosen(options, tensor);
  Entry entry = {tensor.name,
                 {part},
                 Method::plain,
                 tensor.packed ? &detail::dtype_of(tensor.packed->type) : tensor.dtype};
  if (tensor.packed_blocks || (tensor.packed && !chosen)) {
    entry.method = Method::keep_packed;
    entry.packed = tensor.packed;
    entry.blocks = tensor.packed_blocks;
  } else if (chosen && tensor.raw_blocks) {
    entry.method = Method::pack_blocks;
    entry.blocks = {.format = *tensor.raw_blocks};
  } else {
    if (options.convert && entry.dtype->type && detail::is_convertible(*entry.dtype->type))
      entry.dtype = &detail::dtype_of(*options.convert);
    if (tensor.raw_blocks)
      entry.note =
          is_matrix(tensor) ? "dequantized, as it is not to be packed" : "dequantized, as it is no matrix";
    if (chosen) entry.method = Method::pack;
    if (chosen && options.quantize) try_to_quantize(*options.quantize, entry);
  }
  if (options.quantize && entry.blocks && entry.blocks->format != *options.quantize)
    entry.note = "kept, as it is quantized already";
  return entry;
}

/// The extent along which the parts are joined. An empty tensor may have any, so the sum can overflow.
int64_t joined_width(const Model& model, const Entry& entry) {
  int64_t width = 0;
  for (const Part& part : entry.parts) {
    if (__builtin_add_overflow(width, entry.width_of(part), &width))
      model.refuse(fmt::format("tensor '{}' would be too large", entry.name));
  }
  return width;
}

HeaderTensor header_tensor(const Model& model, const Entry& entry) {
  if (entry.method != Method::plain) {
    const Result<std::size_t> size =
        entry.blocks ? packed_block_bytes(*entry.blocks) : packed_bytes(*entry.packed);
    if (!size.ok()) model.refuse(fmt::format("tensor '{}': {}", entry.name, size.status().message()));
    const int64_t bytes = detail::round_up(static_cast<int64_t>(*size), kCacheLine);
    return {entry.name, "U8", {bytes}, bytes, entry.packed, entry.blocks};
  }
  HeaderTensor tensor = {entry.name, entry.dtype->name, entry.parts.front().tensor->shape, 0};
  if (entry.parts.size() > 1) tensor.shape[0] = joined_width(model, entry);
  for (const Part& part : entry.parts) tensor.bytes += part.tensor->elements() * entry.dtype->bits / 8;
  return tensor;
}

}  // namespace

std::vector<Entry> plan_packing(const Model& model, const PackingOptions& options, const Machine& machine,
                                detail::Cpu cpu) {
  check_patterns(model, "--include", options.included);
  check_patterns(model, "--exclude", options.excluded);
  check_patterns(model, "--k-by-n", options.k_by_n);
  std::map<std::string, Entry> named;
  for (const Model::Tensor& tensor : model.tensors())
    named.emplace(tensor.name, entry_of(model, options, tensor));
  for (const Join& join : options.joins) apply_join(model, join, named);

  std::map<ElementType, std::vector<detail::MatmulRule>> rules;
  std::vector<Entry> entries;
  for (auto& [name, entry] : named) {
    if (entry.blocks) {
      entry.blocks->k = entry.parts.front().k();
      entry.blocks->n = joined_width(model, entry);
    } else if (entry.method == Method::pack) {
      const ElementType type = *entry.dtype->type;
      if (table_of(type) == nullptr)
        model.refuse(fmt::format("tensor '{}' cannot be packed as {}, which this build leaves out", name,
                                 name_of(type)));
      if (!rules.contains(type)) rules[type] = packing_rules(stock_folder(), machine, type, cpu);
      const int64_t k = entry.parts.front().k(), n = joined_width(model, entry);
      // Each column of i8 gets a sum, and the file's size does not bound the columns of an empty matrix.
      if (k == 0 && detail::is_quantized(type) && n > kMaxEmptyColumns)
        model.refuse(
            fmt::format("tensor '{}' is empty, but has more than {} columns", name, kMaxEmptyColumns));
      entry.packed = detail::packed_layout_of(detail::rule_for_packing(rules[type], k, n), type, k, n);
    }
    entries.push_back(std::move(entry));
  }
  // The output has no gaps, and so aligns each tensor by putting the widest first.
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& entry) {
    return entry.method == Method::plain ? entry.dtype->bits : 8 * kCacheLine;
  });
  return entries;
}

std::string header_of(const Model& model, const std::vector<Entry>& entries) {
  std::map<std::string, std::string> metadata = model.metadata();
  std::vector<HeaderTensor> tensors;
  for (const Entry& entry : entries) {
    tensors.push_back(header_tensor(model, entry));
    if (entry.parts.size() == 1) continue;
    std::vector<int64_t> widths;
    for (const Part& part : entry.parts) {
      widths.push_back(entry.width_of(part));
      metadata.erase(std::string(kJoinedKeyPrefix) + part.tensor->name);
    }
    metadata[std::string(kJoinedKeyPrefix) + entry.name] = fmt::format("[{}]", fmt::join(widths, ","));
  }
  Result<std::string> header = weights_file_header(std::move(metadata), tensors);
  model.require(header.status());
  return *std::move(header);
}

}  // namespace tilewright::gen::packing
