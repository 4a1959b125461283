// The time to build ResNet-50's convolutions as one graph: `bench_graph [DEVICE]`. Each build has a new context, so
// only the compile cache on disk is warm. Then the time to build and to run graphs of 1,000 and 10,000 small nodes.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <strop/strop.hpp>

namespace {

using namespace strop;

/// A stride of 4 in the stem stands in for the pooling after it.
Graph resnet50(std::int64_t batch) {
  Graph graph({.dtype = f16});
  const auto layer = [&](TensorId x, std::int64_t filters, std::int64_t side, std::int64_t stride) {
    const TensorId w = graph.input(
        {.shape = {filters, graph.tensor(x).shape[1], side, side}, .layout = Layout::channels_last, .constant = true});
    const auto vector = [&] { return graph.input({.dtype = f32, .shape = {filters}, .constant = true}); };
    return graph.batch_norm(graph.conv(x, w, {.stride = {stride}, .padding = {side / 2}}),
                            {.scale = vector(), .bias = vector(), .mean = vector(), .variance = vector()});
  };
  TensorId x = graph.input({.shape = {batch, 3, 224, 224}, .layout = Layout::channels_last});
  x = graph.activation(layer(x, 64, 7, 4), relu);
  for (const auto& [width, blocks] : {std::pair{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width != 64 ? 2 : 1;
      const TensorId shortcut = block == 0 ? layer(x, 4 * width, 1, stride) : x;
      x = graph.activation(layer(x, width, 1, 1), relu);
      x = graph.activation(layer(x, width, 3, stride), relu);
      x = graph.activation(graph.add(layer(x, 4 * width, 1, 1), shortcut), relu);
    }
  }
  graph.output(x);
  return graph;
}

/// Layers in a chain. If it is `wide`, all their results stay in memory until the end.
Graph many_nodes(int nodes, bool wide) {
  Graph graph;
  std::vector results{graph.input({.shape = {4, 8}})};
  const TensorId w = graph.input({.shape = {8, 8}, .constant = true});
  for (int layer = 0; layer < nodes / (wide ? 6 : 5); ++layer) {
    const TensorId product = graph.reshape(graph.matmul(graph.layer_norm(results.back()), w), {4, 8});
    results.push_back(graph.multiply(product, graph.activation(product, sigmoid)));
  }
  TensorId sum = results.back();
  for (std::size_t at = 1; wide && at < results.size(); ++at) sum = graph.add(sum, results[at]);
  graph.output(sum);
  return graph;
}

/// Prints the median and the worst of some runs, each on the device of a new context.
void report(const char* label, const std::string& id, int runs, const std::function<void(const Device&)>& work) {
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const Device device = Context().device(id);
    const auto start = std::chrono::steady_clock::now();
    work(device);
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  fmt::print("{:<28}{:9.1f} ms (worst of {}: {:.1f})\n", label, times[times.size() / 2], runs, times.back());
}

}  // namespace

int main(int count, char** arguments) try {
  const Context context;
  const Device device = count > 1 ? context.device(arguments[1]) : context.default_device();
  fmt::print("{}: {}\n", device.id(), device.target().model);
  const auto build = [](const Device& fresh) { resnet50(32).build(fresh); };
  report("describe and build, at first", device.id(), 1, build);
  report("describe and build, warm", device.id(), 11, build);

  const GraphPlan plan = resnet50(32).build(device);
  const std::string saved = plan.to_json();
  report("load the built graph", device.id(), 11, [&](const Device& fresh) { GraphPlan::from_json(saved, fresh); });
  fmt::print("{} launches, {} bytes of workspace, {} bytes of JSON\n", plan.launches(), plan.workspace_bytes(),
             saved.size());

  for (const auto& [nodes, wide] : {std::pair{1'000, false}, {10'000, false}, {1'000, true}, {10'000, true}}) {
    const auto make = [nodes = nodes, wide = wide](const Device& on) { return many_nodes(nodes, wide).build(on); };
    const std::string label = fmt::format("{} nodes{}: ", nodes, wide ? ", wide" : "");
    report((label + "build").c_str(), device.id(), 5, make);
    const GraphPlan large = make(device);
    std::vector<Buffer> buffers;
    Pointers pointers;
    for (const TensorId id : {large.graph().inputs()[0], large.graph().inputs()[1], large.graph().outputs()[0]}) {
      const std::vector<float> zeros(64);
      Buffer& buffer = buffers.emplace_back(device.allocate(zeros.size() * sizeof(float)));
      buffer.upload(zeros.data(), buffer.size());
      pointers[id] = buffer.data();
    }
    const Buffer workspace = device.allocate(large.workspace_bytes());
    const GraphPlan ready = large.prepare(pointers);
    report((label + "run").c_str(), device.id(), 5, [&](const Device& /*fresh*/) {
      ready.execute(pointers, workspace.data());
      device.synchronize();
    });
  }
  return 0;
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
