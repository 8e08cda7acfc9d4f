#include "program/onnx/operators/operators.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>

namespace tilewright::gen::onnx {
namespace {

Names words_of(std::string_view text, char separator) {
  Names words;
  for (const auto word : std::views::split(text, separator)) words.emplace_back(word.begin(), word.end());
  return words;
}

// What an input with this letter must be, if `type` is not that.
std::string_view unmet_kind(char letter, Element type) {
  switch (std::tolower(letter)) {
    case 'n': return type != Element::i1 ? "" : "a number";
    case 'f': return is_float(type) ? "" : "a float";
    case 'c':
    case 'w': return !is_float(type) && type != Element::i1 ? "" : "an integer";
    case 'i': return type == Element::i32 || type == Element::i64 ? "" : "int32 or int64";
    case 'b': return type == Element::i1 ? "" : "a bool";
    case 'q': return type == Element::i8 ? "" : "int8 or uint8";
    default: return "";
  }
}

}  // namespace

const Operator* find_operator(std::string_view domain, std::string_view op_type) {
  if (op_type.find('.') != std::string_view::npos) return nullptr;
  const std::string name = fmt::format("{}{}{}", domain, domain.empty() ? "" : ".", op_type);
  for (const std::span<const Operator> family :
       {elementwise_operators(), shape_operators(), move_operators(), gather_operators(), resize_operators(),
        reduction_operators(), normalization_operators(), product_operators(), convolution_operators(),
        pooling_operators(), quantized_operators(), block_operators(), attention_operators()}) {
    if (const auto found = std::ranges::find(family, name, &Operator::name); found != family.end())
      return &*found;
  }
  return nullptr;
}

std::vector<std::string> unsupported_attributes(const Operator& op, const Attributes& attributes) {
  using Type = AttributeProto::Type;
  const Names known = words_of(op.attributes, ' ');
  std::vector<std::string> found;
  for (const auto& [name, attribute] : attributes) {
    const auto entry =
        std::ranges::find(known, name, [](std::string_view word) { return word.substr(0, word.find('=')); });
    if (entry == known.end()) {
      found.push_back(fmt::format("{} with the attribute {}", op.name, quoted_name(name)));
    } else if (entry->size() > name.size() &&
               (attribute->type == Type::text || attribute->type == Type::integer)) {
      const bool is_text = attribute->type == Type::text;
      const std::string value = is_text ? std::string(attribute->text) : std::to_string(attribute->integer);
      if (std::ranges::count(words_of(entry->substr(name.size() + 1), '|'), value) == 0)
        found.push_back(fmt::format("{} with {} = {}", op.name, name, is_text ? quoted_name(value) : value));
    } else if (name == "to" && attribute->type == Type::integer && !data_type(attribute->integer)) {
      found.push_back("element type " + type_name(attribute->integer));
    }
  }
  return found;
}

void check_inputs(const Operator& op, const Call& call) {
  std::string letters(op.inputs);
  const std::size_t count = call.operands().size();
  if (letters.ends_with('+')) {
    letters.pop_back();
    letters.resize(std::max(count, letters.size()), letters.back());
  }
  const std::size_t required = std::min(letters.find('?'), letters.size());
  std::erase(letters, '?');
  if (count < required || count > letters.size()) {
    const std::string range = required == letters.size() ? "" : fmt::format(" to {}", letters.size());
    call.fail(
        fmt::format("it takes {}{} input{}, not {}", required, range, letters.size() == 1 ? "" : "s", count));
  }
  std::optional<std::size_t> first;  // with a capital
  for (std::size_t i = 0; i < count; ++i) {
    if (i >= required && !call.has(i)) continue;
    if (letters[i] != 'c') call.operand(i).refuse_nibbles(fmt::format("in {}", op.name));
    const DataType type = call.operand(i).type();
    if (const std::string_view kind = unmet_kind(letters[i], type.element); !kind.empty())
      call.fail(fmt::format("input {} is {}, but must be {}", i, type_name(type), kind));
    if (!std::isupper(letters[i])) continue;
    if (!first) first = i;
    if (const DataType other = call.operand(*first).type(); other != type)
      call.fail(
          fmt::format("input {} is {}, but input {} is {}", *first, type_name(other), i, type_name(type)));
  }
}

}  // namespace tilewright::gen::onnx
