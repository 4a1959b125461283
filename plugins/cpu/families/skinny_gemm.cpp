// Products with few rows or few columns, whose B is contiguous along the depth, as a linear layer's weights are.
// Packing B would cost as much as the product, so each output is a dot product with B as it lies, in its own type.
#include <fmt/format.h>

#include "cpu/families/family.hpp"
#include "cpu/output.hpp"

namespace strop::cpu {
namespace {

constexpr std::int64_t most_skinny_rows = 64;
constexpr std::int64_t most_skinny_columns = 8;
/// A block of A that must be converted has at most this many elements.
constexpr std::int64_t most_converted = 1 << 18;

bool is_plain_a(const Contraction& problem) { return problem.a.dtype == f32 && problem.depth[0].a == 1; }

class Dots {
 public:
  Dots(const Machine& machine, Contraction problem, const Config& config)
      : simd_(machine.simd()),
        nest_(std::move(problem)),
        jobs_({nest_.problem.batches(), nest_.rows, nest_.problem.n()}, most_skinny_rows, config.integer("block_n"), 48,
              split_of(config), machine.threads().count()) {}

  void index() {}
  const Jobs& jobs() const { return jobs_; }
  static std::int64_t prepared_size() { return 0; }
  void prepare(const plugin::Arguments& /*arguments*/, float* /*buffer*/) const {}

  void compute(const plugin::Arguments& arguments, const float* /*prepared*/, const Jobs::Job& job) const {
    const Contraction& problem = nest_.problem;
    const Axis start = Contraction::offsets(problem.batch, job.batch);
    const Source a = source_of(problem.a, arguments) + start.a + job.rows.begin[3] * nest_.image_steps[3];
    const Source b = source_of(problem.b, arguments) + start.b + job.columns.begin * problem.columns.b;
    DotProducts block{static_cast<const float*>(a.address()),
                      nest_.image_steps[3],
                      job.rows.size[3],
                      b.address(),
                      b.type,
                      problem.columns.b,
                      job.columns.size,
                      problem.k()};
    if (!is_plain_a(problem)) {
      block.a_pitch = round_up(block.depth, simd_.lanes);
      float* const converted = scratch(Scratch::a, block.rows * block.a_pitch);
      copy(simd_, a, {converted}, one_point, {block.rows, nest_.image_steps[3], block.a_pitch},
           {block.depth, nest_.channel_step, 1});
      block.a = converted;
    }
    const std::int64_t vectors = ceil_div(block.columns, simd_.lanes);
    float* const buffer = scratch(Scratch::sums, block.rows * vectors * simd_.lanes);
    Output(simd_, nest_, arguments, job.batch, job.columns)
        .produce_buffered(job.rows, job.columns, buffer, [&](const Sink& sink) {
          simd_.dot(block, sink);
          simd_.drain(sink, block.rows, vectors);
        });
  }

  // Each sum ends with the addition of its lanes. Rows that make no whole tile go one by one.
  double cycles() const {
    using cost::real;
    const Contraction& problem = nest_.problem;
    const auto [rows, columns] = simd_.dot_tile;
    const double steps = real(problem.k()) / simd_.lanes;
    const auto tile = [&](double height) {
      return steps * cost::step(height * columns, height + columns, 3) + 25 +
             height * columns * real(8 + problem.k() % simd_.lanes);
    };
    const double tiles = real(problem.m() / rows) * tile(rows) + real(problem.m() % rows) * tile(1);
    const double b = real(problem.n() * problem.k() * size_of(problem.b.dtype)) / sizeof(float);
    const double a = is_plain_a(problem) ? 0
                                         : cost::copying(simd_, real(problem.m() * problem.k() * jobs_.across()),
                                                         nest_.channel_step == 1);
    return (tiles * real(ceil_div(problem.n(), columns)) + cost::fetch(b) + a) * real(problem.batches());
  }

 private:
  const Simd& simd_;
  Nest nest_;
  Jobs jobs_;
};

class SkinnyGemm final : public PhasedFamily<Dots> {
 public:
  using PhasedFamily::PhasedFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    if (!problem.windows.empty()) return "needs a filter of one tap, without padding";
    if (problem.k() < simd().lanes || problem.depth[0].b != 1)
      return fmt::format("needs a depth of at least {}, contiguous in B", simd().lanes);
    if (problem.m() > most_skinny_rows && problem.n() > most_skinny_columns) {
      return fmt::format("needs at most {} rows or {} columns, got {} and {}", most_skinny_rows, most_skinny_columns,
                         problem.m(), problem.n());
    }
    if (!is_plain_a(problem) && std::min(problem.m(), most_skinny_rows) * problem.k() > most_converted)
      return "would have to convert too much of A";
    return {};
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& raw) const override {
    const Contraction problem = contraction_of(raw);
    std::vector<Config> configs;
    for (const std::string& split : splits_for(target, problem)) {
      for (const std::int64_t n : useful({96, 768}, problem.n())) configs.push_back({{"block_n", n}, {"split", split}});
    }
    return configs;
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_skinny_gemm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{.name = "cpu_skinny_gemm",
                                        .summary = "few rows or columns, as dot products with B where it lies",
                                        .operations = "conv,gemm",
                                        .priority = 20,
                                        .understands = "program,gated"};
  return std::make_unique<SkinnyGemm>(std::move(machine), "families/skinny_gemm", description);
}

}  // namespace strop::cpu
