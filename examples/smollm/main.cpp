// Reads a text from each line of its input, as a command and token ids, and answers with one line:
//   generate N ID...  at most N more tokens, each the likeliest
//   time N ID...      the seconds that the prompt took, and those that N more tokens took
//   score N ID...     the log-probability of each token after the first, computed N tokens at a time
#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>

#include "decoder.h"

namespace {

using Tokens = std::span<const std::int32_t>;

/// Gives the likeliest token after these. Batches keep the buffers small however long the prompt is.
std::int32_t predict(Decoder& decoder, Tokens tokens) {
  constexpr std::size_t kBatch = 512;
  for (; tokens.size() > kBatch; tokens = tokens.subspan(kBatch)) decoder.feed(tokens.first(kBatch), 0);
  const auto logits = decoder.feed(tokens, 1);
  return static_cast<std::int32_t>(std::max_element(logits.data, logits.data + logits.shape[1]) -
                                   logits.data);
}

void generate(Decoder& decoder, Tokens prompt, int count, double end_token) {
  decoder.start(std::ssize(prompt) + count - 1);
  std::int32_t token = predict(decoder, prompt);
  for (; token != end_token; token = predict(decoder, {&token, 1})) {
    std::cout << token << ' ' << std::flush;
    if (--count == 0) return;
  }
}

void measure(Decoder& decoder, Tokens prompt, int count) {
  const auto now = [] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  decoder.start(std::ssize(prompt) + count);
  const double start = now();
  std::int32_t token = predict(decoder, prompt);
  const double middle = now();
  while (count-- > 0) token = predict(decoder, {&token, 1});
  std::cout << middle - start << ' ' << now() - middle;
}

void score(Decoder& decoder, Tokens text, int batch) {
  decoder.start(std::ssize(text));
  for (std::int64_t rows = 0; text.size() > 1; text = text.subspan(rows)) {
    rows = std::min<std::int64_t>(batch, std::ssize(text) - 1);
    const auto logits = decoder.feed(text.first(rows), rows);
    for (std::int64_t i = 0; i < rows; ++i) {
      const std::span row(logits.data + i * logits.strides[0], logits.shape[1]);
      const float most = std::ranges::max(row);
      double total = 0;
      for (const float logit : row) total += std::exp(logit - most);
      std::cout << row[text[i + 1]] - most - std::log(total) << ' ';
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: smollm PACKED.safetensors < LINES, each (generate|time|score) N TOKEN_ID...\n";
    return 2;
  }
  const Model model(argv[1]);
  Decoder decoder(model);
  for (std::string line, command; std::getline(std::cin, line);) {
    std::istringstream words(line);
    if (!(words >> command)) continue;
    int count = 0;
    words >> count;
    std::vector<std::int32_t> tokens;
    while (words && !words.eof() && !(words >> std::ws).eof()) words >> tokens.emplace_back();
    if (!words || tokens.empty() || count < (command == "time" ? 0 : 1))
      throw std::runtime_error("a line must hold a command, a positive count and token ids");
    if (std::ranges::min(tokens) < 0 || std::ranges::max(tokens) >= model.output().layout().n)
      throw std::runtime_error("token ids run from 0 to " + std::to_string(model.output().layout().n - 1));
    if (command == "generate") {
      generate(decoder, tokens, count, model.end_token);
    } else if (command == "time") {
      measure(decoder, tokens, count);
    } else if (command == "score") {
      score(decoder, tokens, count);
    } else {
      throw std::runtime_error("the commands are generate, time and score, but not " + command);
    }
    std::cout << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "smollm: error: " << error.what() << '\n';
  return 1;
}
