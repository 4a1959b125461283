#include "cuda/bundle.hpp"

#include <span>

#include "gpu/runtime/module.hpp"

namespace strop::cuda {
#if CUDA_VERSION >= 12030
namespace bundles {
namespace {

struct GraphCalls {
  using AddEdges = CUresult(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*, std::size_t);

  SharedLibrary library = driver().library;

  STROP_IMPORT(cuGraphCreate);
  STROP_IMPORT(cuGraphAddKernelNode);
  STROP_IMPORT(cuGraphKernelNodeSetAttribute);
  AddEdges* add_edges = library.symbol<AddEdges>("cuGraphAddDependencies_v2");
};

/// A line of kernels. While it lives, it takes this thread's launches.
class Line {
 public:
  static inline thread_local Line* current = nullptr;

  explicit Line(const GraphCalls& calls) : calls_(calls) {
    CUgraph graph = nullptr;
    check(calls.cuGraphCreate(&graph, 0), "create a graph");
    graph_.reset(graph);
    current = this;
    gpu::Module::recording = true;
  }
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line() {
    current = nullptr;
    gpu::Module::recording = false;
  }

  CUgraph graph() const { return graph_.get(); }

  void add(const CUlaunchConfig& config, CUfunction kernel, void** arguments) {
    CUDA_KERNEL_NODE_PARAMS params{};
    params.func = kernel;
    params.gridDimX = config.gridDimX, params.gridDimY = config.gridDimY, params.gridDimZ = config.gridDimZ;
    params.blockDimX = config.blockDimX, params.blockDimY = config.blockDimY, params.blockDimZ = config.blockDimZ;
    params.sharedMemBytes = config.sharedMemBytes;
    params.kernelParams = arguments;
    CUgraphNode node = nullptr;
    check(calls_.cuGraphAddKernelNode(&node, graph(), nullptr, 0, &params), "add a kernel to a graph");
    CUgraphEdgeData edge{};
    for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
        edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
        edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
      } else {
        check(calls_.cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value), "describe a graph's kernel");
      }
    }
    if (last_ != nullptr) check(calls_.add_edges(graph(), &last_, &node, &edge, 1), "order a graph's kernels");
    last_ = node;
  }

 private:
  const GraphCalls& calls_;
  Owned<CUgraph> graph_{nullptr, driver().cuGraphDestroy};
  CUgraphNode last_ = nullptr;
};

class GraphBundle final : public plugin::Bundle {
 public:
  explicit GraphBundle(CUgraph graph) {
    CUgraphExec executable = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
    graph_.reset(executable);
  }

  void launch(Stream stream) override {
    check(driver().cuGraphLaunch(graph_.get(), static_cast<CUstream>(stream)), "launch a graph");
  }

 private:
  Owned<CUgraphExec> graph_{nullptr, driver().cuGraphExecDestroy};
};

}  // namespace
}  // namespace bundles

std::unique_ptr<plugin::Bundle> make_bundle(const std::function<void()>& enqueue) {
  static const int version = cuda_driver_version();
  if (version < 12030) return nullptr;
  static const bundles::GraphCalls calls;
  const bundles::Line line(calls);
  enqueue();
  return std::make_unique<bundles::GraphBundle>(line.graph());
}

bool add_to_bundle(const CUlaunchConfig& config, CUfunction kernel, void** arguments) {
  if (bundles::Line::current != nullptr) bundles::Line::current->add(config, kernel, arguments);
  return bundles::Line::current != nullptr;
}
#else
std::unique_ptr<plugin::Bundle> make_bundle(const std::function<void()>& /*enqueue*/) { return nullptr; }
bool add_to_bundle(const CUlaunchConfig& /*config*/, CUfunction /*kernel*/, void** /*arguments*/) { return false; }
#endif

}  // namespace strop::cuda
