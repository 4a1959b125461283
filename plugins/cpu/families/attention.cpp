// Attention in blocks. A job takes some rows of the heads that share their keys. It packs a block of those keys and
// their values, and passes its rows over them a few at a time, so that their scores never leave L1.
#include <limits>
#include <set>

#include "cpu/copy.hpp"
#include "cpu/cpu.hpp"
#include "cpu/families/cost.hpp"
#include "cpu/lines.hpp"
#include "strop/plugin/element.hpp"

namespace strop::cpu {
namespace attention {
namespace {

using plugin::KeyRange;

constexpr float unseen = -std::numeric_limits<float>::infinity();
constexpr std::int64_t strip_rows = 48;

/// The rows of a pack go through its heads first, and then through the queries.
struct Blocking {
  plugin::Attention problem;
  std::int64_t rows = std::int64_t{problem.queries()} * problem.group();
  std::int64_t packs = problem.batch() * problem.k.shape[1];
  std::int64_t job_rows, block_keys;
  bool paired;  ///< The scores are products of pairs of bf16.

  Blocking(const plugin::Problem& raw, const Config& config)
      : problem(raw),
        job_rows(even_part(rows, config.integer("rows"), 1)),
        block_keys(even_part(problem.keys(), config.integer("keys"), 16)),
        paired(config.find("pairs") != nullptr) {}

  std::int64_t jobs() const { return packs * ceil_div(rows, job_rows); }
};

bool has_pairs(const Tensor& rows) {
  const auto is_even = [](std::int64_t value) { return value % 2 == 0; };
  return rows.dtype == bf16 && rows.alignment >= 4 && rows.strides[3] == 1 && is_even(rows.shape[3]) &&
         std::all_of(rows.strides.begin(), rows.strides.end() - 1, is_even);
}

class Job {
 public:
  Job(const Blocking& blocking, const Simd& simd, const Lines& lines, const plugin::Arguments& arguments,
      std::int64_t index)
      : problem_(blocking.problem),
        simd_(simd),
        lines_(lines),
        arguments_(arguments),
        block_keys_(blocking.block_keys),
        paired_(blocking.paired) {
    const auto [pack, part] = std::div(index, ceil_div(blocking.rows, blocking.job_rows));
    batch_ = pack / problem_.k.shape[1];
    key_head_ = pack % problem_.k.shape[1];
    first_row_ = part * blocking.job_rows;
    rows_ = std::min(blocking.job_rows, blocking.rows - first_row_);
    length_ = problem_.lengths ? plugin::length_within(entry(*problem_.lengths, 0), problem_.keys()) : problem_.keys();
    queries_ = scratch(Scratch::a, rows_ * depth_);
    sums_ = scratch(Scratch::sums, rows_ * width_);
  }

  void run() {
    std::vector<RunningSoftmax> softmax(rows_);
    for_each_head(problem_.q, [&](std::int64_t row, std::int64_t count, std::int64_t offset, std::int64_t pitch) {
      const Source q = source_of(problem_.q, arguments_) + offset;
      simd_.copy({q.address(), paired_ ? f32 : q.type, paired_ ? pitch / 2 : pitch, problem_.q.strides[3]},
                 {queries_ + row * depth_, f32, group_ * depth_, 1}, count, depth_);
    });
    const float scale = problem_.scale.value(arguments_);
    if (paired_) {
      plain_queries_ = simd_.are_plain(queries_, rows_ * depth_);
      scales_.fill(scale);
    } else {
      lines_.affine(queries_, queries_, rows_ * depth_, {}, {.value = scale}, {.value = 1}, {});
    }
    std::fill_n(sums_, rows_ * width_, 0.0F);

    const KeyRange all = without_padding(keys_of(0, rows_));
    for (std::int64_t key = all.begin; key < all.end; key += block_keys_) {
      pack(key, std::min(block_keys_, all.end - key));
      for (std::int64_t row = 0; row < rows_; row += strip_rows)
        attend(row, std::span(softmax).subspan(row, std::min(strip_rows, rows_ - row)));
    }
    finish(softmax);
  }

 private:
  /// Calls `visit(row, count, offset, pitch)` for each head's rows, which lie at even distances in the tensor.
  template <class Visit>
  void for_each_head(const Tensor& tensor, Visit visit) const {
    for (std::int64_t row = 0; row < std::min(group_, rows_); ++row)
      visit(row, ceil_div(rows_ - row, group_), row_in(tensor, row), tensor.strides[2]);
  }

  Source mask_at(std::int64_t row, std::int64_t key) const {
    const plugin::Operand& mask = *problem_.mask;
    const std::int64_t repeated = (batch_ - batch_ % problem_.mask_period()) * mask.strides[0];
    return source_of(mask, arguments_) + (row_in(mask, row) - repeated + key * mask.strides[3]);
  }

  /// Leaves out the keys at either end that a mask hides from all rows alike.
  KeyRange without_padding(KeyRange keys) const {
    const std::optional<plugin::Operand>& mask = problem_.mask;
    if (!mask || (group_ > 1 && mask->strides[1] != 0) || (problem_.queries() > 1 && mask->strides[2] != 0))
      return keys;
    const auto is_hidden = [&, line = mask_at(0, 0).address()](std::int64_t key) {
      const std::int64_t at = key * mask->strides[3];
      return is_real(mask->dtype) ? plugin::load_element(mask->dtype, line, at) == unseen
                                  : plugin::load_integer(mask->dtype, line, at) == 0;
    };
    while (keys.begin < keys.end && is_hidden(keys.end - 1)) --keys.end;
    while (keys.begin < keys.end && is_hidden(keys.begin)) ++keys.begin;
    return keys;
  }

  std::int64_t entry(const plugin::Operand& table, std::int64_t index) const {
    return plugin::load_integer(table.dtype, table.address(arguments_),
                                batch_ * table.strides[0] + index * table.strides.back());
  }

  std::int64_t row_in(const Tensor& tensor, std::int64_t row) const {
    const std::int64_t query = group_ == 1 ? first_row_ + row : (first_row_ + row) / group_;
    const std::int64_t head = first_row_ + row - query * group_;
    return batch_ * tensor.strides[0] + (key_head_ * group_ + head) * tensor.strides[1] + query * tensor.strides[2];
  }

  /// That any of these rows sees.
  KeyRange keys_of(std::int64_t row, std::int64_t count) const {
    if (!problem_.banded) return {0, length_};
    const auto of = [&](std::int64_t each) {
      return problem_.band.keys_of(static_cast<int>((first_row_ + each) / group_), length_);
    };
    return {of(row).begin, of(row + count - 1).end};
  }

  /// Of the panel that starts at `first`, among `count` columns.
  std::int64_t panel_width(std::int64_t first, std::int64_t count) const {
    return count - first >= panel_ ? panel_ : round_up(count - first, simd_.lanes);
  }

  /// Keys become panels with a row for each step of the depth, and values panels with a row for each key.
  void pack(std::int64_t first_key, std::int64_t count) {
    first_key_ = first_key, count_ = count;
    keys_ = scratch(Scratch::b, round_up(count, simd_.lanes) * depth_);
    values_ = scratch(Scratch::addend, count * width_);
    if (problem_.pages || width_ != problem_.value_depth()) std::fill_n(values_, count * width_, 0.0F);
    const plugin::Operand& k = problem_.k;
    const plugin::Operand& v = problem_.v;
    for (std::int64_t key = 0, run = 0; key < count; key += run) {
      const auto [number, in_page] = std::div(first_key + key, k.shape[2]);
      const std::int64_t page = problem_.pages ? entry(*problem_.pages, number) : batch_;
      const auto corner = [&, in_page = in_page](const plugin::Operand& of) {
        return source_of(of, arguments_) + (page * of.strides[0] + key_head_ * of.strides[1] + in_page * of.strides[2]);
      };
      const std::int64_t panel = key / panel_ * panel_;
      const std::int64_t width = panel_width(panel, count);
      const bool held = page >= 0 && page < k.shape[0];
      run = std::min({count - key, k.shape[2] - in_page, panel + panel_ - key});
      if (key == panel && (problem_.pages || run < width)) std::fill_n(keys_ + panel * depth_, width * depth_, 0.0F);
      if (!held) continue;
      copy(simd_, paired_ ? Source{corner(k).address()} : corner(k), {keys_ + panel * depth_ + key - panel}, one_point,
           {depth_, k.strides[3], width}, {run, k.strides[2] / (paired_ ? 2 : 1), 1});
      for (std::int64_t column = 0; column < width_; column += panel_) {
        const std::int64_t pitch = panel_width(column, width_);
        copy(simd_, corner(v) + column * v.strides[3], {values_ + column * count + key * pitch}, one_point,
             {run, v.strides[2], pitch}, {std::min(pitch, problem_.value_depth() - column), v.strides[3], 1});
      }
    }
    if (paired_)
      terms_ = plain_queries_ && simd_.are_plain(keys_, round_up(count, simd_.lanes) * depth_) ? Terms::plain_pairs
                                                                                               : Terms::pairs;
    values_are_safe_ = !(problem_.banded || problem_.mask) || simd_.all_finite(values_, count * width_ / simd_.lanes);
  }

  /// Where the rows of a strip start.
  static std::array<std::int64_t, strip_rows> starts_of(std::int64_t pitch) {
    std::array<std::int64_t, strip_rows> starts{};
    std::ranges::generate(starts, [next = -pitch, pitch]() mutable { return next += pitch; });
    return starts;
  }

  void multiply(const float* a, std::span<const std::int64_t> rows, std::int64_t depth, const float* b,
                std::int64_t width, const Sink& sink, Terms terms = Terms::single) const {
    static constexpr std::array<std::int64_t, 1> runs{};
    const int vectors = width == panel_ ? simd_.best_vectors : static_cast<int>(width / simd_.lanes);
    simd_.multiply({a, rows, runs, depth, b, width, vectors, nullptr, b, terms}, sink);
  }

  /// Adds the packed keys that a strip of rows sees, in whole panels.
  void attend(std::int64_t first, std::span<RunningSoftmax> softmax) const {
    const std::int64_t rows = std::ssize(softmax);
    const KeyRange seen = keys_of(first, rows);
    const std::int64_t begin = std::max<std::int64_t>(seen.begin - first_key_, 0) / panel_ * panel_;
    const std::int64_t count = std::min(seen.end - first_key_, count_) - begin;
    if (count <= 0) return;
    const std::int64_t pitch = round_up(count, panel_) + 16;
    float* const scores = scratch(Scratch::steps, 2 * rows * pitch);
    for (std::int64_t key = 0; key < count; key += panel_) {
      multiply(queries_ + first * depth_, std::span(query_starts_).first(rows), depth_, keys_ + (begin + key) * depth_,
               panel_width(begin + key, count_), {scores + key, pitch, paired_ ? scales_.data() : nullptr}, terms_);
    }

    const std::int64_t padded = round_up(count, simd_.lanes);
    const bool hides = problem_.mask || problem_.banded || padded != count;
    for (std::int64_t row = 0; hides && row < rows; ++row)
      hide(first + row, first_key_ + begin, {scores + row * pitch, scores + row * pitch + padded}, count);
    float* const weights = values_are_safe_ ? scores : scores + rows * pitch;
    lines_.weigh(softmax, {scores, pitch, padded}, weights, {sums_ + first * width_, width_, width_});

    for (std::int64_t row = 0; !values_are_safe_ && row < rows; ++row) {
      add_seen_values({scores + row * pitch, scores + row * pitch + count}, weights + row * pitch, begin,
                      sums_ + (first + row) * width_);
    }
    const auto starts = starts_of(pitch);
    for (std::int64_t column = 0; values_are_safe_ && column < width_; column += panel_) {
      const std::int64_t width = panel_width(column, width_);
      float* const sums = sums_ + first * width_ + column;
      multiply(scores, std::span(starts).first(rows), count, values_ + column * count_ + begin * width, width,
               {.out = sums, .pitch = width_, .addend = sums, .addend_pitch = width_, .beta = 1});
    }
  }

  /// Applies the band and the mask to a row's scores, of which only the first `count` are those of keys.
  void hide(std::int64_t row, std::int64_t first_key, std::span<float> scores, std::int64_t count) const {
    if (problem_.mask) {
      const Source line = mask_at(row, first_key);
      const std::int64_t step = problem_.mask->strides[3];
      const auto* const kept = static_cast<const std::uint8_t*>(line.address());
      if (is_real(line.type)) {
        float* const biases = scratch(Scratch::bias, count);
        simd_.copy({line.address(), line.type, 0, step}, {biases, f32, 0, 1}, 1, count);
        lines_.add_biases(scores.data(), biases, count);
      } else if (step == 1) {
        lines_.hide(scores.data(), kept, count);
      } else {
        for (std::int64_t key = 0; key < count; ++key) scores[key] = kept[key * step] != 0 ? scores[key] : unseen;
      }
    }
    const KeyRange seen = keys_of(row, 1);
    std::ranges::fill(scores.first(std::clamp<std::int64_t>(seen.begin - first_key, 0, count)), unseen);
    std::ranges::fill(scores.subspan(std::clamp<std::int64_t>(seen.end - first_key, 0, count)), unseen);
  }

  /// A product would spread a value that is not finite to the rows that do not see its key.
  void add_seen_values(std::span<const float> scores, const float* weights, std::int64_t begin, float* sums) const {
    for (std::int64_t key = 0; key < std::ssize(scores); ++key) {
      for (std::int64_t column = 0; scores[key] != unseen && column < width_; column += panel_) {
        const std::int64_t width = panel_width(column, width_);
        lines_.affine(values_ + column * count_ + (begin + key) * width, sums + column, width, {},
                      {.value = weights[key]}, {.value = 1}, {sums + column});
      }
    }
  }

  void finish(std::span<const RunningSoftmax> softmax) const {
    for (std::int64_t row = 0; const auto& [top, total] : softmax) {
      float* const sums = sums_ + row * width_;
      lines_.affine(sums, sums, width_, {}, {.value = total == 0 ? 0 : 1 / static_cast<float>(total)}, {.value = 1},
                    {});
      if (const auto& logarithms = problem_.log_sum_exp) {
        static_cast<float*>(logarithms->address(arguments_))[row_in(*logarithms, row)] =
            static_cast<float>(top + std::log(total));
      }
      ++row;
    }
    const plugin::Operand& y = problem_.y;
    for_each_head(y, [&](std::int64_t row, std::int64_t count, std::int64_t offset, std::int64_t pitch) {
      simd_.copy({sums_ + row * width_, f32, group_ * width_, 1},
                 {Destination{y.address(arguments_), y.dtype, offset}.address(), y.dtype, pitch, y.strides[3]}, count,
                 y.shape[3]);
    });
  }

  const plugin::Attention& problem_;
  const Simd& simd_;
  const Lines& lines_;
  const plugin::Arguments& arguments_;
  std::int64_t block_keys_;
  bool paired_;
  bool plain_queries_ = false;
  std::array<float, 64> scales_{};  ///< Pairs cannot hold the scale, so it follows the product.
  std::int64_t group_ = problem_.group(), depth_ = problem_.depth() / (paired_ ? 2 : 1);
  std::int64_t width_ = round_up(problem_.value_depth(), simd_.lanes);
  std::int64_t panel_ = std::int64_t{simd_.best_vectors} * simd_.lanes;
  std::array<std::int64_t, strip_rows> query_starts_ = starts_of(depth_);
  std::int64_t batch_, key_head_, first_row_, rows_;
  int length_;
  float *queries_, *sums_;

  // The packed block.
  std::int64_t first_key_ = 0, count_ = 0;
  float *keys_ = nullptr, *values_ = nullptr;
  Terms terms_ = Terms::single;
  bool values_are_safe_ = true;
};

class AttentionKernel final : public plugin::Kernel {
 public:
  AttentionKernel(Blocking blocking, std::shared_ptr<const Machine> machine)
      : blocking_(std::move(blocking)), machine_(std::move(machine)) {}

  void run(const plugin::Arguments& arguments) const override {
    const auto job = [&](std::int64_t index) { Job(blocking_, machine_->simd(), lines_, arguments, index).run(); };
    machine_->threads().run(blocking_.jobs(), std::cref(job));
  }

 private:
  Blocking blocking_;
  std::shared_ptr<const Machine> machine_;
  const Lines& lines_ = lines_for(machine_->simd().name);
};

class Attention final : public CpuFamily {
 public:
  using CpuFamily::CpuFamily;

  std::string refusal(const Target& /*target*/, const plugin::Problem& /*problem*/) const override { return {}; }

  std::vector<Config> space(const Target& /*target*/, const plugin::Problem& problem) const override {
    std::vector<Config> configs;
    std::set<std::pair<std::int64_t, std::int64_t>> seen;
    for (const int rows : {48, 192, 384, 768}) {
      for (const int keys : {128, 256, 512}) {
        const Config config{{"rows", rows}, {"keys", keys}};
        if (const Blocking blocking(problem, config); seen.emplace(blocking.job_rows, blocking.block_keys).second)
          configs.push_back(config);
      }
    }
    if (simd().pair_speed == 0 || !has_pairs(problem.operand("q")) || !has_pairs(problem.operand("k"))) return configs;
    return with_pairs_too(std::move(configs));
  }

  // Every job packs its keys anew, and every block of them costs each row some calls.
  Estimate estimate(const Target& target, const plugin::Problem& raw, const Config& config) const override {
    const Blocking blocking(raw, config);
    const plugin::Attention& problem = blocking.problem;
    const KeyRange middle = problem.band.keys_of(problem.queries() / 2, problem.keys());
    const double keys = middle.end - middle.begin;
    const double depths = problem.depth() / (blocking.paired ? simd().pair_speed : 1) + problem.value_depth();
    const double held = cost::real(blocking.job_rows + blocking.block_keys) * depths;
    const double row = keys * (depths / 2 + 14) / simd().lanes * (cost::stays_cached(*machine(), held) ? 1 : 1.01) +
                       2 * cost::call * (1 + keys / cost::real(blocking.block_keys));
    const double job = cost::job + cost::copying(simd(), keys * depths, false) + cost::real(blocking.job_rows) * row;
    const double rounds =
        cost::real(ceil_div(blocking.jobs(), target.units)) + (target.units > 1 ? cost::straggling : 0);
    return {.us = cost::run_us + (cost::fork + rounds * job) / target.clock_hz * 1e6};
  }

  std::unique_ptr<plugin::Kernel> load(const Target& /*target*/, const plugin::Problem& problem, const Config& config,
                                       std::string_view /*binary*/) const override {
    return std::make_unique<AttentionKernel>(Blocking(problem, config), machine());
  }
};

}  // namespace
}  // namespace attention

std::unique_ptr<plugin::Family> make_attention(std::shared_ptr<const Machine> machine) {
  const plugin::Description description{
      .name = "cpu_attention",
      .summary = "packed blocks of keys, whose scores stay in cache; any strides and types",
      .operations = "attention",
      .priority = 10};
  return std::make_unique<attention::Attention>(std::move(machine), "families/attention", description);
}

}  // namespace strop::cpu
