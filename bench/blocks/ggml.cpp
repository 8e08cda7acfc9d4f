// ggml as llama.cpp uses it: weights in the first buffer type that takes them, a thread pool that lasts, and
// a graph that is built and planned once. TILEWRIGHT_BENCH_GGML is 1 where the build found it.
#include "blocks/problem.h"
#include "peers/peers.h"

#if TILEWRIGHT_BENCH_GGML
#include <ggml-alloc.h>
#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <strings.h>

#include <stdexcept>

namespace tilewright::bench {
namespace {

ggml_backend_dev_t cpu_device() { return ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0); }

template <class Function>
Function cpu_function(const char* name) {
  return reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(), name));
}

ggml_type type_of(BlockFormat format) {
  for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
    const char* name = ggml_type_name(static_cast<ggml_type>(number));
    if (name != nullptr && strcasecmp(name, name_of(format)) == 0) return static_cast<ggml_type>(number);
  }
  throw std::runtime_error(std::string("ggml has no type ") + name_of(format));
}

/// The extra types, such as CPU_REPACK and AMX, hold weights in the layout of faster kernels.
ggml_backend_buffer_type_t best_buffer_type(const ggml_tensor* product) {
  const auto extra_types =
      cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts");
  for (const ggml_backend_buffer_type_t* type = extra_types(cpu_device()); *type != nullptr; ++type) {
    const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(*type, 0));
    product->src[0]->buffer = empty.get();
    const bool is_taken = ggml_backend_dev_supports_op(cpu_device(), product);
    product->src[0]->buffer = nullptr;
    if (is_taken) return *type;
  }
  return ggml_backend_cpu_buffer_type();
}

class Graph {
 public:
  Graph(const BlockProblem& problem, int threads) {
    const std::size_t nodes = 2 * problem.copies + 1;
    const std::size_t bytes = nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(nodes, false);
    weights_.reset(ggml_init({bytes, nullptr, true}));
    others_.reset(ggml_init({bytes, nullptr, true}));
    graph_ = ggml_new_graph_custom(others_.get(), nodes, false);
    ggml_tensor* lhs = ggml_new_tensor_2d(others_.get(), GGML_TYPE_F32, problem.k, problem.m);
    lhs->data = problem.lhs();
    const ggml_type type = type_of(problem.weights.kind.format);
    for (std::int64_t copy = 0; copy < problem.copies; ++copy) {
      ggml_tensor* rhs = ggml_new_tensor_2d(weights_.get(), type, problem.k, problem.n);
      ggml_tensor* product = ggml_mul_mat(others_.get(), rhs, lhs);
      product->data = problem.out(copy);
      ggml_build_forward_expand(graph_, product);
    }
    buffer_.reset(ggml_backend_alloc_ctx_tensors_from_buft(weights_.get(),
                                                           best_buffer_type(ggml_graph_node(graph_, 0))));
    if (buffer_ == nullptr) throw std::bad_alloc();
    for (int copy = 0; copy < problem.copies; ++copy) {
      ggml_backend_tensor_set(ggml_graph_node(graph_, copy)->src[0], problem.weights.codes.data(), 0,
                              problem.weights.codes.size());
    }
    ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    pool_.reset(ggml_threadpool_new(&parameters));
    plan_ = ggml_graph_plan(graph_, threads, pool_.get());
    workspace_ = allocate(plan_.work_size);
    plan_.work_data = static_cast<std::uint8_t*>(workspace_.get());
  }

  const char* buffer_name() const { return ggml_backend_buffer_name(buffer_.get()); }

  void run() {
    if (ggml_graph_compute(graph_, &plan_) != GGML_STATUS_SUCCESS) throw std::runtime_error("ggml failed");
  }

 private:
  ggml_context_ptr weights_;
  ggml_context_ptr others_;
  ggml_backend_buffer_ptr buffer_;
  std::unique_ptr<ggml_threadpool, void (*)(ggml_threadpool*)> pool_{nullptr, ggml_threadpool_free};
  std::shared_ptr<void> workspace_;
  ggml_cgraph* graph_ = nullptr;
  ggml_cplan plan_ = {};
};

}  // namespace

void add_ggml(const BlockProblem& problem, int threads, Case& to) {
  if (!problem.weights.kind.is_gguf()) return;
  // Otherwise it prints a line for each tensor that it repacks.
  ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  const auto graph = std::make_shared<Graph>(problem, threads);
  to.contenders.push_back({kGgml, Role::peer, graph->buffer_name(), [=] { graph->run(); }});
}

std::string describe_ggml() {
  std::string text = std::string(ggml_version()) + "; compiled with:";
  const auto features = cpu_function<ggml_backend_get_features_t>("ggml_backend_get_features");
  for (const ggml_backend_feature* each = features(ggml_backend_cpu_reg()); each->name != nullptr; ++each)
    text += std::string(" ") + each->name;
  return text;
}

}  // namespace tilewright::bench

#else

namespace tilewright::bench {

void add_ggml(const BlockProblem& /*problem*/, int /*threads*/, Case& /*to*/) {}
std::string describe_ggml() { return kMissing; }

}  // namespace tilewright::bench

#endif
