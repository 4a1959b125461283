// The CPU's general family: any contraction as an implicit GEMM. A job owns a block of the output and walks the depth
// block by block. For each it fetches a patch of A, which stays in cache while B's panels, one register tile wide, pass
// by. Constant weights are packed into panels beforehand, and others just before each use.
#include <fmt/ranges.h>

#include <atomic>
#include <cmath>

#include "cpu/families/family.hpp"
#include "cpu/long_sums.hpp"
#include "cpu/output.hpp"
#include "cpu/pairs.hpp"
#include "cpu/patch.hpp"

namespace strop::cpu {
namespace {

/// All the taps for some of the channels, so that each pixel of a patch serves them all; or, if that would leave the
/// runs short, some of the taps.
Quad depth_block_of(const Quad& depth, std::int64_t limit) {
  constexpr std::int64_t short_run = 32;
  const Quad taps{1, depth[0], depth[1], depth[2]};
  const std::int64_t most = std::max(short_run, limit / std::max<std::int64_t>(1, volume(taps)));
  const std::int64_t channels = std::max<std::int64_t>(1, depth[3] <= most ? depth[3] : even_part(depth[3], most, 16));
  const Quad block = block_of(taps, std::max<std::int64_t>(1, limit / channels));
  return {block[1], block[2], block[3], channels};
}

/// B is packed ahead only where that does not multiply its size, as broadcasting or a single column would.
bool is_prepared(const Contraction& problem, const Simd& simd) {
  return problem.b.constant && 4 * problem.n() >= simd.lanes && std::ranges::count(problem.batch, 0, &Axis::b) == 0;
}

/// Whether B's rows are a panel's as they are.
bool has_panels(const Nest& nest) {
  return nest.problem.b.dtype == f32 && nest.problem.columns.b == 1 && volume(nest.depth) == nest.depth[3] &&
         nest.depth[3] > 0;
}

class Product {
 public:
  Product(const Machine& machine, Contraction problem, const Config& config)
      : machine_(machine),
        simd_(machine.simd()),
        paired_(config.find("pairs") != nullptr && has_pairs(problem)),
        nest_(paired_ ? in_pairs(std::move(problem)) : std::move(problem)),
        width_(config.integer("tile_n")),
        packs_b_(config.integer("pack_b") != 0 || !has_panels(nest_)),
        jobs_({nest_.problem.batches(), nest_.rows, nest_.problem.n()}, config.integer("block_m"),
              config.integer("block_n"), width_, split_of(config), machine.threads().count()),
        steps_(nest_.depth, depth_block_of(nest_.depth, config.integer("block_k"))),
        patch_(nest_, jobs_.row_block(), steps_.block()) {}

  void index() { patch_.index(); }
  const Jobs& jobs() const { return jobs_; }

  /// For each batch and panel, the blocks of the depth in turn. If there are taps to skip, a cache line follows, whose
  /// first value is 1 if all are finite: otherwise the padding's zeros must be multiplied. With pairs, that line is
  /// followed by a value for each panel, which is 1 if they are plain.
  std::int64_t prepared_size() const {
    if (!packs_b_ || !is_prepared(nest_.problem, simd_)) return 0;
    if (paired_) return plain_flags() + round_up(nest_.problem.batches() * panels(), 16);
    return all_packed_size() + (Patch::has_edge_lines(nest_) ? 16 : 0);
  }

  /// Without taps, the blocks of the depth add up to the same panel whatever their size.
  std::string prepared_form() const {
    const Contraction& problem = nest_.problem;
    return fmt::format("{} {} {} {} {} {} {} {};", paired_, prepared_size(), problem.batches(), width_,
                       problem.origin.b, nest_.depth, nest_.b_steps,
                       volume(nest_.depth) == nest_.depth[3] ? Quad() : steps_.block());
  }

  void prepare(const plugin::Arguments& arguments, float* buffer) const {
    const Range all{0, nest_.problem.n()};
    const bool may_skip = Patch::has_edge_lines(nest_);
    std::atomic<bool> finite = true;
    machine_.threads().run(nest_.problem.batches() * panels(), [&](std::int64_t job) {
      const Range panel = panel_at(job % panels() * width_, all);
      const Source b = b_of(arguments, Contraction::offsets(nest_.problem.batch, job / panels()));
      float* const first = buffer + job / panels() * packed_size() + panel.begin * volume(nest_.depth);
      float* to = first;
      for (std::int64_t step = 0; step < steps_.count(); ++step) {
        const std::span<const float> values = pack(b, steps_[step], panel, to);
        if (may_skip && !simd_.all_finite(values.data(), std::ssize(values) / simd_.lanes)) finite = false;
        to += volume(steps_[step].size) * padded(panel.size);
      }
      if (paired_) buffer[plain_flags() + job] = simd_.are_plain(first, to - first) ? 1 : 0;
    });
    if (paired_ || may_skip) std::fill_n(buffer + all_packed_size(), 16, finite ? 1 : 0);
  }

  void compute(const plugin::Arguments& arguments, const float* prepared, const Jobs::Job& job) const {
    const Axis start = Contraction::offsets(nest_.problem.batch, job.batch);
    const Source a = source_of(nest_.problem.a, arguments) + start.a;
    const Source b = b_of(arguments, start);
    const Output output(simd_, nest_, arguments, job.batch, job.columns);
    const std::int64_t rows = volume(job.rows.size);
    const bool carries = steps_.count() > 1;
    const std::int64_t count = rows * (carries ? padded(job.columns.size) : width_);
    float* const all_sums = scratch(Scratch::sums, count);
    LongSums long_sums(all_sums, count);
    const bool skips = prepared != nullptr && Patch::has_edge_lines(nest_) && prepared[all_packed_size()] != 0;

    std::int64_t done = 0;  // Of the depth.
    for (std::int64_t step = 0; step < steps_.count(); ++step) {
      const Box depth = steps_[step];
      const std::int64_t length = volume(depth.size);
      if (step + 1 == steps_.count()) long_sums.finish();
      PanelProduct product = patch_.fetch(simd_, nest_, a, job.rows, depth);
      if (nest_.problem.a_scale) patch_.scale(simd_, nest_, arguments, job.rows, depth);
      const bool plain_a = paired_ && patch_.is_plain(simd_, product);
      for (std::int64_t column = job.columns.begin; column < job.columns.end(); column += width_) {
        const Range panel = panel_at(column, job.columns);
        product.b_pitch = padded(panel.size);
        product.vectors = static_cast<int>(product.b_pitch / simd_.lanes);
        if (prepared != nullptr) {
          const auto packed = [&](std::int64_t first, std::int64_t before) {
            return prepared + job.batch * packed_size() + first * volume(nest_.depth) +
                   before * padded(panel_at(first, job.columns).size);
          };
          product.b = packed(column, done);
          product.next_b = panel.end() < job.columns.end() ? packed(panel.end(), done)
                           : step + 1 < steps_.count()     ? packed(job.columns.begin, done + length)
                                                           : product.b + length * product.b_pitch;
        } else if (!packs_b_ && panel.size == width_) {
          product.b = product.next_b =
              static_cast<const float*>((b + depth.begin[3] * nest_.b_steps[3] + column).address());
          product.b_pitch = nest_.b_steps[3];
        } else {
          float* const packed = scratch(Scratch::b, length * product.b_pitch);
          pack(b, depth, panel, packed);
          product.b = product.next_b = packed;
        }
        if (paired_) {
          const bool plain =
              plain_a && (prepared != nullptr ? prepared[plain_flags() + job.batch * panels() + column / width_] != 0
                                              : simd_.are_plain(product.b, length * product.b_pitch));
          product.terms = plain ? Terms::plain_pairs : Terms::pairs;
        }

        float* const sums = all_sums + (carries ? rows * (column - job.columns.begin) : 0);
        product.carried = step > 0 ? sums : nullptr;
        const auto multiply = [&](const Sink& sink) {
          skips ? Patch::multiply_inside(simd_, nest_, product, sink, job.rows, depth) : simd_.multiply(product, sink);
        };
        if (step + 1 < steps_.count()) {
          multiply({sums, padded(panel.size)});
        } else {
          output.produce(job.rows, panel, sums, multiply);
        }
      }
      done += length;
      if (step + 1 < steps_.count()) long_sums.count(1);
    }
  }

  double cycles() const;

 private:
  std::int64_t padded(std::int64_t columns) const { return (columns + simd_.lanes - 1) & -std::int64_t{simd_.lanes}; }
  std::int64_t packed_size() const { return padded(nest_.problem.n()) * volume(nest_.depth); }
  std::int64_t all_packed_size() const { return nest_.problem.batches() * packed_size(); }
  std::int64_t panels() const { return ceil_div(nest_.problem.n(), width_); }
  std::int64_t plain_flags() const { return all_packed_size() + 16; }
  Range panel_at(std::int64_t column, Range all) const { return {column, std::min(width_, all.end() - column)}; }

  Source b_of(const plugin::Arguments& arguments, const Axis& batch) const {
    return source_of(nest_.problem.b, arguments) + nest_.problem.origin.b + batch.b;
  }

  /// Gives the values in f32, as they were before they were paired.
  std::span<const float> pack(Source b, Box depth, Range panel, float* to) const {
    const std::int64_t pitch = padded(panel.size);
    const std::int64_t step = nest_.problem.columns.b;
    b = b + dot(depth.begin, nest_.b_steps) + panel.begin * step;
    Quad steps = nest_.b_steps;
    if (paired_) depth.size[3] *= 2, steps[3] /= 2;
    const std::int64_t count = volume(depth.size) * pitch;
    float* const values = paired_ ? scratch(Scratch::unpaired, count) : to;
    if (pitch != panel.size) std::fill_n(values, count, 0.0F);
    copy(simd_, b, {values}, {depth.size, steps, packed_steps(depth.size, pitch)}, {panel.size, step, 1});
    if (paired_) simd_.pair_rows(values, to, volume(depth.size) / 2, pitch);
    return {values, static_cast<std::size_t>(count)};
  }

  const Machine& machine_;
  const Simd& simd_;
  bool paired_;
  Nest nest_;
  std::int64_t width_;
  bool packs_b_;
  Jobs jobs_;
  Grid steps_;
  Patch patch_;
};

double Product::cycles() const {
  using cost::real;
  const Contraction& problem = nest_.problem;
  const auto [m, n, k] = std::array{real(problem.m()), real(padded(problem.n())), real(problem.k())};
  const auto [down, across, steps] = std::array{real(jobs_.down()), real(jobs_.across()), real(steps_.count())};
  const double block_rows = std::max(1.0, m / down);
  const auto panel = [&](std::int64_t columns) {
    if (columns == 0) return 0.0;
    const auto vectors = real(padded(columns) / simd_.lanes);
    const double tiles = std::ceil(block_rows / simd_.tile_rows[padded(columns) / simd_.lanes - 1]);
    const double rows = block_rows / tiles;
    const double tile =
        k * cost::step(rows * vectors, rows + vectors, 4) + steps * (25 + rows * vectors + 3 * real(patch_.runs()));
    return down * (steps * cost::call + tiles * tile);
  };
  double cycles = real(problem.n() / width_) * panel(width_) + panel(problem.n() % width_);
  if (paired_) cycles = cycles * 2 / simd_.pair_speed + across * cost::copying(simd_, m * real(nest_.depth[3]), true);

  const double patch = patch_.size() != 0 ? real(patch_.size()) : block_rows * k / steps;
  const double patches = down * across * steps;
  if (patch_.size() != 0) cycles += patches * (3 * cost::call + cost::copying(simd_, patch, nest_.channel_step == 1));
  const bool shares_a = cost::stays_cached(machine_, patch * steps * (jobs_.split() == Split::columns ? down : 1));
  cycles += cost::fetch(patch * steps * down *
                        (!cost::stays_cached(machine_, patch) ? real(panels())
                         : shares_a                           ? 1
                                                              : across));

  const bool shares_b = cost::stays_cached(machine_, k * (jobs_.split() == Split::columns ? n / across : n));
  cycles += cost::fetch(k * n * (shares_b ? 1 : down));
  if (!cost::stays_cached(machine_, 2 * k / steps * real(width_))) cycles += cost::fetch(k * n * m / 100);
  if (packs_b_ && prepared_size() == 0)
    cycles += down * (paired_ ? 2.5 : 1) * cost::copying(simd_, k * n, problem.columns.b == 1);
  if (!packs_b_) {
    // Rows of B that lie far apart defeat the prefetchers unless there are few, and crowd into the same sets of L1.
    const bool near = k / steps * real(std::abs(nest_.b_steps[3])) * sizeof(float) <= real(machine_.l1_bytes);
    if (!near) cycles += cost::fetch(k * n * (m / 4 + (k / steps > 32 ? 2 * down : 0)));
  }

  if (steps > 1 && !cost::stays_cached(machine_, block_rows * n / across)) cycles += 2 * cost::fetch(m * n * steps);
  if (!Output::is_fusable(nest_)) cycles += cost::copying(simd_, m * n, problem.columns.out == 1);
  // Every thread reads all of what is not split. A split by columns also passes A and the output between the cores'
  // caches, where successive layers that are split by rows each find their own.
  const double repeated = jobs_.split() == Split::none   ? 0
                          : jobs_.split() == Split::rows ? k * n
                                                         : 6 * (patch * steps * down + m * n);
  // A near tie goes to the usual panels, so that a model's sizes can share one copy of its weights.
  const bool is_usual = width_ == simd_.best_vectors * simd_.lanes;
  return (cycles + cost::fetch(repeated)) * real(problem.batches()) * (is_usual ? 1 : 1.03);
}

class PackedGemm final : public PhasedFamily<Product> {
 public:
  using PhasedFamily::PhasedFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& raw) const override {
    if (!raw.find("x_scale")) return {};
    const Contraction problem = contraction_of(raw);
    const bool fits = problem.windows.empty() && problem.batch.empty() && problem.flops() != 0 &&
                      problem.a.dtype == f32 && problem.a_scale->strides[1] == 1;
    return fits ? "" : "needs a 1 x 1 filter and one group in f32 for an x_scale, and that contiguous";
  }

  std::vector<Config> space(const Target& target, const plugin::Problem& problem) const override {
    const Nest nest(contraction_of(problem));
    const std::int64_t lanes = simd().lanes;
    const std::int64_t widest =
        std::clamp<std::int64_t>(ceil_div(nest.problem.n(), lanes), 1, std::ssize(simd().tile_rows));
    std::vector<Config> configs;
    for (const std::string& split : splits_for(target, nest.problem)) {
      for (std::int64_t vectors = widest; vectors >= std::min<std::int64_t>(2, widest); --vectors) {
        if (nest.problem.epilogue.gated && vectors * lanes % 2 != 0) continue;
        for (const std::int64_t pack_b : {1, 0}) {
          if (pack_b == 0 && (vectors != std::ssize(simd().tile_rows) || !has_panels(nest) ||
                              phase_count(problem) > 1 || nest.problem.m() > 384))
            continue;
          for (const std::int64_t k : useful(pack_b ? Dims{128, 512, 2048} : Dims{32, 256}, nest.problem.k())) {
            for (const std::int64_t m : useful({96, 384, 1536}, nest.problem.m())) {
              for (const std::int64_t n : useful({128, 512, 4096}, nest.problem.n())) {
                if (k < nest.problem.k() && std::min(m, nest.problem.m()) * std::min(n, nest.problem.n()) > 400'000)
                  continue;
                configs.push_back({{"tile_n", vectors * lanes},
                                   {"block_m", m},
                                   {"block_n", n},
                                   {"block_k", k},
                                   {"pack_b", pack_b},
                                   {"split", split}});
              }
            }
          }
        }
      }
    }
    if (simd().pair_speed == 0 || !has_pairs(nest.problem)) return configs;
    return with_pairs_too(std::move(configs));
  }
};

}  // namespace

std::unique_ptr<plugin::Family> make_packed_gemm(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_packed_gemm",
      .summary = "cache-blocked implicit GEMM; any shape, strides, types and direction",
      .operations = "conv,conv_transpose,conv_backward_data,conv_backward_weight,gemm",
      .priority = 10,
      .understands = "program,gated,x_scale"};
  return std::make_unique<PackedGemm>(std::move(machine), "families/packed_gemm", description);
}

}  // namespace strop::cpu
