// minilm PACKED.safetensors
// For each line of token ids, prints the seconds taken, those of them spent in matmul, and the embedding.
#include <cstdio>
#include <iostream>
#include <sstream>

#include "encoder.h"

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: minilm PACKED.safetensors < TOKEN_IDS\n", stderr);
    return 2;
  }
  const auto weights = tilewright::Weights::open(argv[1]);
  if (!weights.ok()) throw std::runtime_error(weights.status().message());
  minilm::Encoder encoder(*weights);
  for (std::string line; std::getline(std::cin, line);) {
    if (line.find('\r') < line.size() - 1) throw std::runtime_error("lines must end with LF or CRLF");
    std::istringstream words(line);
    std::vector<std::int64_t> tokens;
    while (!(words >> std::ws).eof()) {
      if (!(words >> tokens.emplace_back())) throw std::runtime_error("a line must hold only token ids");
    }
    if (tokens.empty()) continue;
    const minilm::Embedding embedding = encoder.embed(tokens);
    std::printf("%g %g", embedding.seconds, embedding.matmul_seconds);
    for (const float value : embedding.values) std::printf(" %.9g", value);
    std::puts("");
    std::fflush(stdout);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "minilm: error: %s\n", error.what());
  return 1;
}
