// ONNX Runtime's MatMulNBits at accuracy_level 4, which quantizes the lhs to 8 bits. The weights are
// initializers, so it packs them when it makes the session. TILEWRIGHT_BENCH_ONNX_RUNTIME is the path of its
// library, where the build found that and its headers.
#include "blocks/problem.h"
#include "peers/peers.h"

#ifdef TILEWRIGHT_BENCH_ONNX_RUNTIME
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <protozero/pbf_writer.hpp>
#include <stdexcept>

namespace tilewright::bench {
namespace {

using protozero::pbf_writer;

// Field numbers and enumerators of onnx.proto.
enum ModelField { kIrVersion = 1, kGraph = 7, kOpsetImport = 8 };
enum OpsetField { kOpsetDomain = 1, kOpsetVersion = 2 };
enum GraphField { kNode = 1, kGraphName = 2, kInitializer = 5, kGraphInput = 11, kGraphOutput = 12 };
enum NodeField { kNodeInput = 1, kNodeOutput = 2, kOpType = 4, kAttribute = 5, kNodeDomain = 7 };
enum AttributeField { kAttributeName = 1, kInteger = 3, kAttributeType = 20 };
enum TensorField { kDims = 1, kDataType = 2, kTensorName = 8, kRawData = 9 };
enum ValueField { kValueName = 1, kValueType = 2, kTensorType = 1, kElementType = 1 };
constexpr int kIntegerAttribute = 2;
constexpr const char* kDomain = "com.microsoft";
constexpr const char* kLhs = "lhs";

std::string out_name(std::int64_t copy) { return "out" + std::to_string(copy); }

void write_float_value(pbf_writer value, const std::string& name) {
  value.add_string(kValueName, name);
  pbf_writer type(value, kValueType);
  pbf_writer(type, kTensorType).add_int32(kElementType, Ort::TypeToTensorType<float>::type);
}

/// Returns its name.
template <class T>
std::string write_initializer(pbf_writer& graph, const std::string& name, const std::vector<T>& elements,
                              std::initializer_list<std::int64_t> dims) {
  pbf_writer tensor(graph, kInitializer);
  for (const std::int64_t dim : dims) tensor.add_int64(kDims, dim);
  tensor.add_int32(kDataType, Ort::TypeToTensorType<T>::type);
  tensor.add_string(kTensorName, name);
  tensor.add_bytes(kRawData, reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T));
  return name;
}

void write_product(pbf_writer& graph, const Weights& weights, const std::string& out) {
  const WeightKind& kind = weights.kind;
  const std::int64_t n = weights.n;
  const std::int64_t blocks = weights.k / kind.block;
  std::vector<std::string> inputs = {
      kLhs,
      write_initializer(graph, out + ".codes", weights.codes, {n, blocks, kind.block * kind.bits() / 8}),
      write_initializer(graph, out + ".scales", weights.scales, {n, blocks})};
  if (kind.has_zero_points) {
    inputs.push_back(write_initializer(graph, out + ".zeros", weights.zero_points,
                                       {n, std::ssize(weights.zero_points) / n}));
  }
  write_float_value({graph, kGraphOutput}, out);
  pbf_writer node(graph, kNode);
  for (const std::string& input : inputs) node.add_string(kNodeInput, input);
  node.add_string(kNodeOutput, out);
  node.add_string(kOpType, "MatMulNBits");
  node.add_string(kNodeDomain, kDomain);
  const std::pair<const char*, std::int64_t> attributes[] = {
      {"K", weights.k}, {"N", n}, {"bits", kind.bits()}, {"block_size", kind.block}, {"accuracy_level", 4}};
  for (const auto& [name, value] : attributes) {
    pbf_writer attribute(node, kAttribute);
    attribute.add_string(kAttributeName, name);
    attribute.add_int64(kInteger, value);
    attribute.add_int32(kAttributeType, kIntegerAttribute);
  }
}

/// ONNX Runtime keeps only one of several equal matrices, which could then stay in a cache. So the columns'
/// first codes, which meet a zero in the lhs, spell the number of the copy.
Weights marked(Weights weights, std::int64_t copy) {
  const std::int64_t column_bytes = std::ssize(weights.codes) / weights.n;
  for (std::int64_t column = 0; column < weights.n && copy != 0; ++column, copy /= 16)
    weights.codes[column * column_bytes] ^= static_cast<std::uint8_t>(copy % 16);
  return weights;
}

std::string model_of(const Weights& weights, std::int64_t copies) {
  std::string bytes;
  bytes.reserve((copies + 1) * weights.bytes());
  pbf_writer model(bytes);
  model.add_int64(kIrVersion, 10);
  for (const auto& [domain, version] : {std::pair("", 21), std::pair(kDomain, 1)}) {
    pbf_writer opset(model, kOpsetImport);
    opset.add_string(kOpsetDomain, domain);
    opset.add_int64(kOpsetVersion, version);
  }
  pbf_writer graph(model, kGraph);
  graph.add_string(kGraphName, "layers");
  write_float_value({graph, kGraphInput}, kLhs);
  for (std::int64_t copy = 0; copy < copies; ++copy)
    write_product(graph, marked(weights, copy), out_name(copy));
  graph.commit();
  return bytes;
}

const OrtApiBase& library() {
  const auto get = find_function<const OrtApiBase*()>(TILEWRIGHT_BENCH_ONNX_RUNTIME, "OrtGetApiBase");
  if (get == nullptr) throw std::runtime_error("ONNX Runtime was removed; build the benchmark again");
  return *get();
}

Ort::Env& environment() {
  static Ort::Env env = [] {
    const OrtApi* api = library().GetApi(ORT_API_VERSION);
    if (api == nullptr) throw std::runtime_error("ONNX Runtime's library is older than its headers");
    Ort::InitApi(api);
    return Ort::Env(ORT_LOGGING_LEVEL_ERROR);
  }();
  return env;
}

Ort::Session session_of(const std::string& model, int threads) {
  const Ort::Env& env = environment();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  // As for the other peers, idle threads spin for longer than the gap between two calls, and then sleep.
  options.AddConfigEntry("session.intra_op.spin_duration_us", "3000");
  return {env, model.data(), model.size(), options};
}

Ort::Value matrix_at(float* data, std::int64_t rows, std::int64_t columns) {
  const std::int64_t dims[] = {rows, columns};
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), data,
                                  rows * columns, dims, std::size(dims));
}

struct BoundSession {
  Ort::Session session;
  Ort::IoBinding binding{session};
  Ort::RunOptions options = {};
};

}  // namespace

void add_onnx_runtime(const BlockProblem& problem, int threads, Case& to) {
  const Weights weights = as_nbits(problem.weights);
  if (weights.codes.empty()) return;
  const auto bound = std::make_shared<BoundSession>(session_of(model_of(weights, problem.copies), threads));
  bound->binding.BindInput(kLhs, matrix_at(problem.lhs(), problem.m, problem.k));
  for (std::int64_t copy = 0; copy < problem.copies; ++copy)
    bound->binding.BindOutput(out_name(copy).c_str(), matrix_at(problem.out(copy), problem.m, problem.n));
  to.contenders.push_back(
      {kOnnxRuntime, Role::peer, "MatMulNBits", [=] { bound->session.Run(bound->options, bound->binding); }});
}

std::string describe_onnx_runtime() { return library().GetVersionString(); }

}  // namespace tilewright::bench

#else

namespace tilewright::bench {

void add_onnx_runtime(const BlockProblem& /*problem*/, int /*threads*/, Case& /*to*/) {}
std::string describe_onnx_runtime() { return kMissing; }

}  // namespace tilewright::bench

#endif
