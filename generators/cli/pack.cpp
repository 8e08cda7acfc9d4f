// tilewright pack: copies a model to a safetensors file, with its matrices packed. docs/weights.md has the
// format.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/command.h"
#include "contract/block_source.h"
#include "contract/types.h"
#include "files/files.h"
#include "tilewright/layout.h"
#include "weights/packing_plan.h"
#include "weights/tensor_writer.h"

namespace tilewright::cli {
namespace {

namespace packing = gen::packing;
using packing::Entry;
using packing::Method;

struct PackRequest {
  std::string input;
  std::string output;
  std::string target;
  std::string isa;
  std::string quantize;
  std::string convert;
  std::vector<std::string> joins;
  /// The parser fills in only its patterns.
  packing::PackingOptions options;
};

std::vector<std::string> quantized_formats() {
  std::vector<std::string> names;
  for (const detail::BlockSource& source : detail::kBlockSources) {
    if (source.fit != detail::Fit::none) names.emplace_back(name_of(source.format));
  }
  return names;
}

std::vector<std::string> convertible_types() {
  std::vector<std::string> names;
  for (const detail::TypeRow& row : detail::kTypes) {
    if (detail::is_convertible(row.type)) names.emplace_back(name_of(row.type));
  }
  return names;
}

packing::PackingOptions options_of(const PackRequest& request) {
  packing::PackingOptions options = request.options;
  options.quantize = detail::block_format_named(request.quantize);
  options.convert = detail::type_named(request.convert);
  for (const std::string& text : request.joins) {
    const std::optional<packing::Join> join = packing::parse_join(text);
    if (!join) {
      throw UsageError(
          fmt::format("--join is '{}', but needs a new name and at least two different parts, as in "
                      "qkv_proj=q_proj,k_proj,v_proj",
                      text));
    }
    options.joins.push_back(*join);
  }
  return options;
}

gen::Machine machine_of(const PackRequest& request) {
  if (!request.isa.empty())
    return gen::find_machine(request.target.empty() ? gen::host_target() : request.target,
                             gen::to_lower(request.isa));
  if (!request.target.empty()) return gen::machines_of(request.target).back();
  if (detail::usable_isas() == 0) throw std::runtime_error(detail::no_usable_isa("pack").message());
  return gen::find_machine(gen::host_target(), instruction_set());
}

/// A line for an entry whose values may have changed, or that has a note. Any other has none.
std::string report_of(const Entry& entry, const packing::ValueError& error) {
  std::vector<std::string> from;
  for (const packing::Part& part : entry.parts) {
    const gen::Model::Tensor& tensor = *part.tensor;
    if (!tensor.dtype->type) return "";
    const std::string name = tensor.raw_blocks      ? name_of(*tensor.raw_blocks)
                             : tensor.packed_blocks ? name_of(tensor.packed_blocks->format)
                                                    : name_of(part.type());
    if (std::ranges::count(from, name) == 0) from.push_back(name);
  }
  const std::string to = entry.blocks ? name_of(entry.blocks->format) : name_of(*entry.dtype->type);
  const bool is_same = from == std::vector{to};
  if (is_same && entry.note.empty()) return "";
  std::string line = is_same ? to
                             : fmt::format("{} -> {}, relative error {:.3g}, largest error {:.3g}",
                                           fmt::join(from, " and "), to, error.relative(), error.largest());
  if (!entry.note.empty()) line += "; " + entry.note;
  if (error.overflows() != 0)
    line += fmt::format("; warning: {} of its values became infinite", error.overflows());
  return fmt::format("{}: {}\n", entry.name, line);
}

void pack_weights(const PackRequest& request) {
  const packing::PackingOptions options = options_of(request);
  const gen::Machine machine = machine_of(request);
  gen::Model model(request.input);
  model.check_output(request.output);
  const detail::Cpu cpu = request.target.empty() ? detail::cpu_family() : detail::Cpu::other;
  const std::vector<Entry> entries = packing::plan_packing(model, options, machine, cpu);
  const std::string header = packing::header_of(model, entries);
  std::string report;
  gen::OutputFiles files;
  files.write(request.output, [&](std::ostream& stream) {
    stream << header;
    for (const Entry& entry : entries) report += report_of(entry, packing::write_entry(model, entry, stream));
  });
  files.commit();
  const auto tiled = std::ranges::count(entries, Method::pack, &Entry::method);
  const auto in_blocks =
      std::ranges::count_if(entries, [](const Entry& entry) { return entry.blocks.has_value(); });
  const auto joined =
      std::ranges::count_if(entries, [](const Entry& entry) { return entry.parts.size() > 1; });
  if (joined != 0) report += fmt::format("Made {} of the tensors by joining others\n", joined);
  if (in_blocks != 0)
    report += fmt::format("Packed {} of {} tensors as blocks, for any CPU\n", in_blocks, entries.size());
  if (in_blocks == 0 || tiled != 0)
    report += fmt::format("Packed {} of {} tensors for {} on {}\n", tiled, entries.size(), machine.isa_name(),
                          machine.target);
  fmt::print(stderr, "{}", report);
}

}  // namespace

Command pack_command() {
  const auto request = std::make_shared<PackRequest>();
  packing::PackingOptions& options = request->options;
  return {
      "pack",
      "Pack the matrices of a safetensors or GGUF file",
      {{"weights", &request->input,
        "A safetensors file, the .json index of a sharded model, or a GGUF file or any of its parts", true},
       {"-o,--output", &request->output, "The safetensors file to write", true},
       {"--target", &request->target, "Pack for this target's best instruction set, not for this CPU"},
       {"--isa", &request->isa, "Pack for this instruction set"},
       {"--include", &options.included, "Pack only the matrices whose names match this shell pattern"},
       {"--exclude", &options.excluded, "Leave these matrices plain, such as '*embed*'"},
       {"--k-by-n", &options.k_by_n, "These matrices are stored K x N, not N x K as in torch.nn.Linear"},
       {"--quantize", &request->quantize,
        "Quantize the float matrices that are packed, and report their errors", false, quantized_formats()},
       {"--convert", &request->convert,
        "Convert the other float tensors to this type, and report their errors", false, convertible_types()},
       {"--join", &request->joins,
        "Pack several matrices of each layer as one, as in qkv_proj=q_proj,k_proj,v_proj"}},
      [request] { pack_weights(*request); },
      "# Pack every matrix for this CPU.\n"
      "tilewright pack model.safetensors -o packed.safetensors\n"
      "# Pack for Arm, and leave the embedding tables as they are.\n"
      "tilewright pack model.safetensors -o arm.safetensors --target arm-64-linux --exclude '*embed*'\n"
      "# Quantize the matrices to 4 bits, and make the other tensors f32.\n"
      "tilewright pack model.safetensors -o q4.safetensors --quantize q4_0 --convert f32\n"
      "# Pack a GGUF file, with one matrix for the queries, keys and values of each layer.\n"
      "tilewright pack model.gguf -o packed.safetensors --join attn_qkv=attn_q,attn_k,attn_v"};
}

}  // namespace tilewright::cli
