// tilewright pack: copies a safetensors file, with its matrices packed. docs/weights.md has the format.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "contract/select.h"
#include "contract/weights_header.h"
#include "files/files.h"
#include "files/input_error.h"
#include "host/system.h"
#include "rules/matmul_rules.h"

namespace tilewright::cli {
namespace {

using detail::kCacheLine;
using detail::StoredTensor;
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

/// Null for a type that is no rhs, or that this build leaves out.
const detail::MatmulTable* table_of(std::optional<ElementType> type) {
#define TILEWRIGHT_TABLE(name) \
  if (type == ElementType::name) return &detail::tilewright_table_##name;
  TILEWRIGHT_TABLES
#undef TILEWRIGHT_TABLE
  return nullptr;
}

/// Reads one tensor at a time, so that memory does not grow with the model.
class Source {
 public:
  explicit Source(std::string path) : path_(std::move(path)) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path_, error);
    if (error) refuse("cannot read it: " + error.message());
    stream_.open(path_, std::ios::binary);
    if (!stream_) refuse(fmt::format("cannot read it: {}", std::strerror(errno)));
    const std::vector<char> start = read(0, std::min<int64_t>(size, detail::kLengthBytes));
    const Result<std::size_t> length = detail::header_bytes(start.data(), size);
    require(length.status());
    const std::vector<char> text = read(detail::kLengthBytes, *length);
    data_ = detail::kLengthBytes + *length;
    require(header_.read({text.data(), text.size()}, size - data_));
  }

  const detail::WeightsHeader& header() const { return header_; }
  std::vector<char> read_data(int64_t begin, int64_t end) { return read(data_ + begin, end - begin); }

  [[noreturn]] void refuse(std::string_view why) const {
    throw gen::InputError(fmt::format("{}: error: {}", path_, why));
  }
  void require(const Status& status) const {
    if (!status.ok()) refuse(status.message());
  }

 private:
  std::vector<char> read(int64_t at, int64_t count) {
    std::vector<char> bytes(count);
    if (!stream_.seekg(at).read(bytes.data(), count)) refuse("cannot read all of it");
    return bytes;
  }

  std::string path_;
  std::ifstream stream_;
  detail::WeightsHeader header_;
  int64_t data_ = 0;
};

struct Entry {
  const StoredTensor* stored;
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
         table_of(type_of(tensor)) != nullptr;
}

bool matches(const Patterns& patterns, const StoredTensor& tensor) {
  const std::string name(tensor.name);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || host::matches_wildcards(pattern, name);
  });
}

/// A pattern that matches nothing is a slip, and would give a file that is silently not what was meant.
void check_patterns(const Source& source, std::string_view option, const Patterns& patterns) {
  for (const std::string& pattern : patterns) {
    const auto hit = [&](const StoredTensor& each) { return is_matrix(each) && matches({pattern}, each); };
    if (std::ranges::none_of(source.header().tensors(), hit)) {
      source.refuse(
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
std::vector<Entry> choose_entries(const PackRequest& request, const Source& source,
                                  const gen::Machine& machine) {
  check_patterns(source, "--include", request.included);
  check_patterns(source, "--exclude", request.excluded);
  check_patterns(source, "--k-by-n", request.k_by_n);
  const bool was_packed = source.header().find_metadata(detail::kWeightsFormatKey) != nullptr;
  std::map<ElementType, std::vector<detail::MatmulRule>> rules;
  const detail::Cpu cpu = request.target.empty() ? detail::cpu_family() : detail::Cpu::other;
  std::vector<Entry> entries;
  for (const StoredTensor& tensor : source.header().tensors()) {
    Entry& entry = entries.emplace_back(Entry{&tensor, std::nullopt, matches(request.k_by_n, tensor)});
    const bool chosen =
        request.included.empty() ? !was_packed || tensor.packed : matches(request.included, tensor);
    if (!is_matrix(tensor) || !chosen || matches(request.excluded, tensor)) continue;
    const ElementType type = type_of(tensor);
    if (!rules.contains(type)) rules[type] = gen::packing_rules(gen::stock_folder(), machine, type, cpu);
    const int64_t k = tensor.packed ? tensor.packed->k : tensor.shape[entry.is_k_by_n ? 0 : 1];
    const int64_t n = tensor.packed ? tensor.packed->n : tensor.shape[entry.is_k_by_n ? 1 : 0];
    entry.layout = detail::packed_layout_of(detail::rule_for_packing(rules[type], k, n), type, k, n);
    source.require(packed_bytes(*entry.layout).status());
  }
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& entry) {
    return entry.is_packed() ? 8 * kCacheLine : entry.stored->dtype->bits;
  });
  return entries;
}

/// With its length, and padded so that the tensors start on a cache line.
std::string header_of(const Source& source, const std::vector<Entry>& entries) {
  std::map<std::string, std::string> metadata;
  for (const auto& [key, value] : source.header().metadata()) metadata[std::string(key)] = value;
  metadata[std::string(detail::kWeightsFormatKey)] = detail::kWeightsFormat;
  // Members are appended, as looking each name up would take quadratic time.
  nlohmann::ordered_json::object_t members = {{"__metadata__", nullptr}};
  int64_t offset = 0;
  for (const Entry& entry : entries) {
    const StoredTensor& stored = *entry.stored;
    if (const auto& layout = entry.layout) {
      metadata[fmt::format("{}{}", detail::kPackedKeyPrefix, stored.name)] =
          fmt::format("{} k={} n={} tile_k={} tile_n={} order={}", name_of(layout->type), layout->k,
                      layout->n, layout->tile_k, layout->tile_n, layout->order);
    }
    const std::vector<int64_t> shape =
        entry.layout ? std::vector{entry.bytes()} : std::vector(stored.shape.begin(), stored.shape.end());
    members.emplace_back(stored.name,
                         nlohmann::ordered_json{{"dtype", entry.layout ? "U8" : stored.dtype->name},
                                                {"shape", shape},
                                                {"data_offsets", {offset, offset + entry.bytes()}}});
    offset += entry.bytes();
  }
  members.front().second = metadata;
  std::string header(detail::kLengthBytes, '\0');
  try {
    header += nlohmann::ordered_json(std::move(members)).dump();
  } catch (const nlohmann::json::type_error&) {
    source.refuse("its header is not UTF-8");
  }
  header.resize(detail::round_up(std::ssize(header), kCacheLine), ' ');
  const int64_t length = std::ssize(header) - detail::kLengthBytes;
  if (length > detail::kMaxHeaderBytes)
    source.refuse("its header would be too long once the layouts are added");
  std::memcpy(header.data(), &length, sizeof length);
  return header;
}

void write_tensor(Source& source, const Entry& entry, std::ostream& stream) {
  const StoredTensor& stored = *entry.stored;
  if (!entry.layout) {
    constexpr int64_t kPieceBytes = 1 << 20;
    for (int64_t at = stored.begin; at < stored.end; at += kPieceBytes) {
      const std::vector<char> piece = source.read_data(at, std::min(at + kPieceBytes, stored.end));
      stream.write(piece.data(), std::ssize(piece));
    }
    return;
  }
  const PackedLayout& layout = *entry.layout;
  const detail::MatmulTable& table = *table_of(layout.type);
  const std::vector<char> bytes = source.read_data(stored.begin, stored.end);
  std::vector<char> packed(entry.bytes());
  if (stored.packed) {
    source.require(detail::repack(table, {*stored.packed, bytes.data()}, layout, packed.data(), {}));
  } else {
    AnyView matrix = detail::matrix_view(bytes.data(), layout.type, stored.shape[0], stored.shape[1]);
    if (!entry.is_k_by_n) {
      std::swap(matrix.shape[1], matrix.shape[2]);
      std::swap(matrix.strides[1], matrix.strides[2]);
    }
    source.require(detail::pack_rhs(table, matrix, layout, packed.data(), packed.size(), {}));
  }
  stream.write(packed.data(), std::ssize(packed));
}

void pack_weights(const PackRequest& request) {
  const gen::Machine machine = machine_of(request);
  Source source(request.input);
  const std::vector<Entry> entries = choose_entries(request, source, machine);
  gen::OutputFiles files;
  files.write(request.output, [&](std::ostream& stream) {
    stream << header_of(source, entries);
    for (const Entry& entry : entries) {
      if (stream) write_tensor(source, entry, stream);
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
      {{"weights", &request->input, "A safetensors file, which may be packed already", true},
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
