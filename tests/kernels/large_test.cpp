// Sizes beyond 16-bit grids and 32-bit offsets. The largest needs 13 GB of memory on the CPU.
#include <cstring>

#include "kernels/conformance.hpp"
#include "kernels/oracle.hpp"
#include "kernels/shapes.hpp"
#include "kernels/stage.hpp"

namespace strop::test {
namespace {

/// A large problem repeats a small one along its outermost dimension. The period is odd, so an offset that wraps
/// around lands on other values.
constexpr std::int64_t period = 7;

/// The host's side of every copy. It is one block, since mapping fresh gigabytes takes longer than any kernel.
class Transfer {
 public:
  void upload_repeated(Buffer& buffer, std::span<const std::byte> pattern) {
    const std::span<std::byte> all = room_for(buffer);
    for (std::size_t at = 0; at < all.size(); at += pattern.size()) std::ranges::copy(pattern, &all[at]);
    buffer.upload(all.data(), all.size());
  }

  /// Zeros, and then the pattern.
  void upload_last(Buffer& buffer, std::span<const std::byte> pattern) {
    const std::span<std::byte> all = room_for(buffer);
    std::ranges::fill(all, std::byte{});
    std::ranges::copy_backward(pattern, all.end());
    buffer.upload(all.data(), all.size());
  }

  /// Good until the next copy.
  std::span<const std::byte> download(const Buffer& buffer) {
    const std::span<std::byte> all = room_for(buffer);
    buffer.download(all.data(), all.size());
    return all;
  }

 private:
  std::span<std::byte> room_for(const Buffer& buffer) {
    if (memory_.size() < buffer.size()) memory_ = std::vector<std::byte>(buffer.size());
    return {memory_.data(), buffer.size()};
  }

  std::vector<std::byte> memory_;
};

class SlowSizes : public Conformance {
 protected:
  /// `make(count)` gives the problem with this outermost size. Its largest tensor gets more than 2^31 elements.
  void check_beyond_31_bits(const std::function<Problem(std::int64_t)>& make) try {
    const Case small(make(period), Data::integers);
    std::int64_t elements = 0;
    for (const Operand& each : small.problem.operands()) {
      if (each.tensor.shape[0] == period) elements = std::max(elements, element_count(each.tensor));
    }
    const Problem large = make(((std::int64_t{1} << 31) / elements + 1000) * period);
    const Oracle oracle(cpu(), small);

    Transfer transfer;
    std::map<std::string, Buffer> buffers;
    std::vector<Binding> bindings;
    for (const auto& [name, tensor, output] : large.operands()) {
      Buffer& buffer = buffers[name] = subject().allocate(footprint(tensor).bytes());
      // A weight gradient sums over the images, so only the last repetition has a dy that is not zero.
      if (large.operation() == "conv_backward_weight" && name == "dy") {
        transfer.upload_last(buffer, small.inputs.at(name));
      } else if (!output) {
        transfer.upload_repeated(buffer, small.inputs.at(name));
      }
      bindings.push_back({name, buffer.data()});
    }
    Buffer& output = buffers[small.output().name];
    const std::size_t bytes = footprint(small.output().tensor).bytes();
    const auto plans = sample({large});
    for (const Plan& plan : plans.front()) {
      const Buffer workspace = subject().allocate(plan.workspace_bytes());
      const Buffer prepared = subject().allocate(plan.prepared_bytes());
      transfer.upload_repeated(output, std::vector(bytes, Stage::poison));
      if (plan.prepared_bytes() != 0)
        plan.prepare(buffers[large.operation() == "gemm" ? "b" : "w"].data(), prepared.data());
      plan.run({bindings, {}, prepared.data()}, workspace.data());
      std::span<const std::byte> result;
      ASSERT_NO_THROW(result = transfer.download(output)) << describe(plan);
      for (std::size_t at = 0; at < result.size(); at += bytes) {
        if (at != 0 && std::memcmp(&result[at], result.data(), bytes) == 0) continue;
        const std::string fault = oracle.fault({&result[at], &result[at] + bytes});
        if (fault.empty()) continue;
        ADD_FAILURE() << describe(plan) << "\nin the repetition at byte " << at << ": " << fault;
        break;
      }
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    GTEST_SKIP() << error.what();
  }

  /// `vary` turns the layer into the problem.
  void check_beyond_31_bits(Layer layer, const std::function<Problem(Conv)>& vary = std::identity{}) {
    check_beyond_31_bits([&](std::int64_t images) {
      layer.n = images;
      Conv conv = layer.conv(bf16);
      conv.epilogue.residual = false;
      return vary(conv);
    });
  }

  void check_beyond_31_bits(Product product) {
    check_beyond_31_bits([&](std::int64_t rows) {
      product.m = rows;
      Gemm gemm = product.gemm(bf16);
      gemm.beta = 0;
      return gemm;
    });
  }
};

TEST_P(SlowSizes, GemmInput) { check_beyond_31_bits(Product{.n = 8, .k = 1024}); }
TEST_P(SlowSizes, GemmOutput) { check_beyond_31_bits(Product{.n = 1024, .k = 8}); }
TEST_P(SlowSizes, DenseInput) { check_beyond_31_bits(Layer{.k = 8, .h = 16, .w = 16, .stride = 4}); }
TEST_P(SlowSizes, DenseOutput) { check_beyond_31_bits(Layer{.c = 8, .k = 256, .filter = 1}); }
TEST_P(SlowSizes, Depthwise) { check_beyond_31_bits(Layer{.h = 16, .w = 16, .stride = 2, .groups = 64}); }
TEST_P(SlowSizes, SmallGroups) { check_beyond_31_bits(Layer{.h = 16, .w = 16, .stride = 2, .groups = 16}); }
TEST_P(SlowSizes, Stem) { check_beyond_31_bits(Layer{.c = 3, .h = 16, .w = 16, .stride = 2}); }

TEST_P(SlowSizes, DepthwisePlanes) {
  check_beyond_31_bits(Layer{.h = 16, .w = 16, .groups = 64}, [](Conv conv) {
    conv.x = nchw(bf16, conv.x.shape);
    return conv;
  });
}

TEST_P(SlowSizes, DenseDataGradient) {
  check_beyond_31_bits(Layer{.k = 8, .h = 16, .w = 16, .stride = 2}, backward_data);
}
TEST_P(SlowSizes, DepthwiseDataGradient) {
  check_beyond_31_bits(Layer{.h = 16, .w = 16, .stride = 2, .groups = 64}, backward_data);
}
TEST_P(SlowSizes, DenseWeightGradient) {
  check_beyond_31_bits(Layer{.k = 8, .h = 16, .w = 16, .filter = 1, .stride = 2}, backward_weight);
}
TEST_P(SlowSizes, DepthwiseWeightGradient) {
  check_beyond_31_bits(Layer{.h = 16, .w = 16, .stride = 2, .groups = 64}, backward_weight);
}

TEST_P(SlowSizes, ChannelsFirst) {
  check_beyond_31_bits(Layer{.k = 8, .h = 16, .w = 16, .stride = 4}, [](Conv conv) {
    conv.x = nchw(bf16, conv.x.shape);
    return conv;
  });
}

TEST_P(SlowSizes, ManyImagesAndTallOnes) {
  std::vector<Case> cases;
  for (const Layer& kind : {Layer{.c = 16, .k = 8}, Layer{.c = 16, .k = 16, .groups = 16},
                            Layer{.c = 32, .k = 32, .groups = 8}, Layer{.c = 3, .k = 16}}) {
    for (const auto& [n, h, w] : {std::array{65'536, 1, 2}, {1, 70'000, 2}, {1, 2, 70'000}}) {
      const Conv conv = Layer{n, kind.c, kind.k, h, w, kind.filter, 1, kind.groups}.conv(bf16);
      for (const Problem& problem : std::vector<Problem>{conv, backward_data(conv), backward_weight(conv)}) {
        cases.emplace_back(problem, Data::integers);
      }
    }
  }
  cases.emplace_back(Layer{.n = 1, .c = 70'000, .k = 70'000, .h = 2, .w = 2, .groups = 70'000}.conv(), Data::integers);
  cases.emplace_back(Gemm{.a = row_major(bf16, {65'536, 3, 8}), .b = row_major(bf16, {65'536, 8, 8})}, Data::integers);
  check(cases);
}

STROP_TEST_ON_EACH_DEVICE(SlowSizes);

}  // namespace
}  // namespace strop::test
