// tilewright pack: copies a model to a safetensors file, with its matrices packed. docs/weights.md has the
// format.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "cli/command.h"
#include "contract/select.h"
#include "contract/weights_header.h"
#include "files/files.h"
#include "files/input_error.h"
#include "host/system.h"
#include "rules/matmul_rules.h"
#include "weights/header_writer.h"
#include "weights/tensor_writer.h"

namespace tilewright::cli {
namespace {

using detail::kCacheLine;
using detail::StoredTensor;
using gen::Model;
using std::int64_t;
using Patterns = std::vector<std::string>;

struct PackRequest {
  std::string input;
  std::string output;
  std::string target;
  std::string isa;
  Patterns included;
  Patterns excluded;
  Patterns k_by_n;
};

struct Entry : Model::Tensor {
  /// Set if it is to be packed, or packed again.
  std::optional<PackedLayout> layout;
  bool is_k_by_n = false;

  bool is_packed() const { return layout || stored->packed; }
  int64_t bytes() const {
    return layout ? detail::round_up(*packed_bytes(*layout), kCacheLine) : stored->end - stored->begin;
  }
};

ElementType type_of(const StoredTensor& tensor) {
  return tensor.packed ? tensor.packed->type : *tensor.dtype->type;
}

bool is_matrix(const StoredTensor& tensor) {
  return (tensor.packed || (tensor.shape.size() == 2 && tensor.dtype->type)) &&
         gen::table_of(type_of(tensor)) != nullptr;
}

bool matches(const Patterns& patterns, const StoredTensor& tensor) {
  const std::string name(tensor.name);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || host::matches_wildcards(pattern, name);
  });
}

/// A pattern that matches nothing is a slip, and would give a file that is silently not what was meant.
void check_patterns(const Model& model, std::string_view option, const Patterns& patterns) {
  for (const std::string& pattern : patterns) {
    const auto hit = [&](const StoredTensor* each) { return is_matrix(*each) && matches({pattern}, *each); };
    if (std::ranges::none_of(model.tensors(), hit, &Model::Tensor::stored)) {
      model.refuse(
          fmt::format("{} '{}' matches the whole name of no matrix that can be packed", option, pattern));
    }
  }
}

gen::Machine machine_of(const PackRequest& request) {
  if (!request.isa.empty())
    return gen::find_machine(request.target.empty() ? gen::host_target() : request.target,
                             gen::to_lower(request.isa));
  if (!request.target.empty()) return gen::machines_of(request.target).back();
  if (detail::usable_isas() == 0) throw std::runtime_error(detail::no_usable_isa("pack").message());
  return gen::find_machine(gen::host_target(), instruction_set());
}

/// In the order of the output, which has no gaps and so aligns each tensor by putting the widest first.
std::vector<Entry> choose_entries(const PackRequest& request, const Model& model,
                                  const gen::Machine& machine) {
  check_patterns(model, "--include", request.included);
  check_patterns(model, "--exclude", request.excluded);
  check_patterns(model, "--k-by-n", request.k_by_n);
  std::map<ElementType, std::vector<detail::MatmulRule>> rules;
  const detail::Cpu cpu = request.target.empty() ? detail::cpu_family() : detail::Cpu::other;
  std::vector<Entry> entries;
  for (const Model::Tensor& found : model.tensors()) {
    const StoredTensor& tensor = *found.stored;
    Entry& entry = entries.emplace_back(Entry{found, std::nullopt, matches(request.k_by_n, tensor)});
    const bool was_packed = found.shard->header.find_metadata(detail::kWeightsFormatKey) != nullptr;
    const bool chosen =
        request.included.empty() ? !was_packed || tensor.packed : matches(request.included, tensor);
    if (!is_matrix(tensor) || !chosen || matches(request.excluded, tensor)) continue;
    const ElementType type = type_of(tensor);
    if (!rules.contains(type)) rules[type] = gen::packing_rules(gen::stock_folder(), machine, type, cpu);
    const int64_t k = tensor.packed ? tensor.packed->k : tensor.shape[entry.is_k_by_n ? 0 : 1];
    const int64_t n = tensor.packed ? tensor.packed->n : tensor.shape[entry.is_k_by_n ? 1 : 0];
    entry.layout = detail::packed_layout_of(detail::rule_for_packing(rules[type], k, n), type, k, n);
    model.require(packed_bytes(*entry.layout).status());
  }
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& entry) {
    return entry.is_packed() ? 8 * kCacheLine : entry.stored->dtype->bits;
  });
  return entries;
}

std::string header_of(const Model& model, const std::vector<Entry>& entries) {
  std::map<std::string, std::string> metadata = model.metadata();
  std::vector<gen::HeaderTensor> tensors;
  for (const Entry& entry : entries) {
    const StoredTensor& stored = *entry.stored;
    if (const auto& layout = entry.layout ? entry.layout : stored.packed) {
      metadata[fmt::format("{}{}", detail::kPackedKeyPrefix, stored.name)] =
          fmt::format("{} k={} n={} tile_k={} tile_n={} order={}", name_of(layout->type), layout->k,
                      layout->n, layout->tile_k, layout->tile_n, layout->order);
    }
    const std::vector<int64_t> shape =
        entry.layout ? std::vector{entry.bytes()} : std::vector(stored.shape.begin(), stored.shape.end());
    tensors.push_back({stored.name, entry.layout ? "U8" : stored.dtype->name, shape, entry.bytes()});
  }
  Result<std::string> header = gen::weights_file_header(std::move(metadata), tensors);
  model.require(header.status());
  return *std::move(header);
}

void pack_weights(const PackRequest& request) {
  const gen::Machine machine = machine_of(request);
  Model model(request.input);
  if (model.has_part(request.output))
    throw gen::InputError(request.output + ": error: cannot write it: it is a part of the sharded input");
  const std::vector<Entry> entries = choose_entries(request, model, machine);
  gen::OutputFiles files;
  files.write(request.output, [&](std::ostream& stream) {
    stream << header_of(model, entries);
    for (const Entry& entry : entries) {
      entry.layout ? gen::pack_tensor(model, entry, entry.is_k_by_n, *entry.layout, stream)
                   : gen::copy_tensor(model, entry, stream);
    }
  });
  files.commit();
  const auto packed =
      std::ranges::count_if(entries, [](const Entry& entry) { return entry.layout.has_value(); });
  fmt::print(stderr, "Packed {} of {} tensors for {} on {}\n", packed, entries.size(), machine.isa_name(),
             machine.target);
}

}  // namespace

Command pack_command() {
  const auto request = std::make_shared<PackRequest>();
  return {
      "pack",
      "Pack the matrices of a safetensors file",
      {{"weights", &request->input,
        "A safetensors file, which may be packed already, or the .json index of a sharded model", true},
       {"-o,--output", &request->output, "The safetensors file to write", true},
       {"--target", &request->target, "Pack for this target's best instruction set, not for this CPU"},
       {"--isa", &request->isa, "Pack for this instruction set"},
       {"--include", &request->included, "Pack only the matrices whose names match this shell pattern"},
       {"--exclude", &request->excluded, "Leave these matrices as they are, such as '*embed*'"},
       {"--k-by-n", &request->k_by_n, "These matrices are stored K x N, not N x K as in torch.nn.Linear"}},
      [request] { pack_weights(*request); },
      "# Pack every matrix for this CPU.\n"
      "tilewright pack model.safetensors -o packed.safetensors\n"
      "# Pack for Arm, and leave the embedding tables as they are.\n"
      "tilewright pack model.safetensors -o arm.safetensors --target arm-64-linux --exclude '*embed*'"};
}

}  // namespace tilewright::cli
