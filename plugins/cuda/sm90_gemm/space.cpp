// Which configs the Hopper family offers.
#include <algorithm>
#include <set>

#include "cuda/sm90_gemm/scaled.hpp"

namespace strop::cuda::sm90 {
namespace {

struct Rows {
  int tile_m;
  int consumers;
  bool pingpong;
};

constexpr auto row_shapes = std::to_array<Rows>({{128, 2, false},
                                                 {64, 1, false},
                                                 {128, 1, false},
                                                 {192, 3, false},
                                                 {256, 2, false},
                                                 {64, 2, true},
                                                 {128, 2, true}});

/// The usual widths, and those that divide n with the least waste.
std::set<int> usual_widths(const Product& product) {
  if (product.is_packed()) {
    std::set<int> all{16, 32, 48, 64, 96, 128, 160};
    std::erase_if(all, [&](int width) {
      return width >= 2 * round_up(product.n, 16) || 8 * width < std::min<i64>(product.n, 512);
    });
    return all;
  }
  const int multiple = product.b.across ? 64 : 16;
  std::set<int> all{16, 32, 64, 96, 128, 192, 256};
  for (const int widest : {128, 256}) {
    all.insert(static_cast<int>(round_up(ceil_div(product.n, ceil_div(product.n, widest)), 16)));
  }
  if (product.n >= 2048) all.insert({48, 160, 224});
  std::erase_if(all, [multiple](int width) { return width % multiple != 0; });
  return all;
}

/// Where the tiles fill the device only a few times, the widths that leave least of the last time empty. Large clusters
/// cannot use the whole device.
std::set<int> filling_widths(const Target& target, const Product& product, int tile_m, int multiple) {
  std::set<int> all;
  if (product.b.across || product.windowed || product.m <= 64) return all;
  const std::int64_t down = product.batches() * ceil_div(product.m, tile_m);
  for (const double rounds : {0.5, 0.91, 1.0, 1.82, 2.0, 3.0, 4.0, 5.0}) {
    const auto across = static_cast<std::int64_t>(target.units * rounds) / down;
    const std::int64_t width = across == 0 ? 0 : round_up(ceil_div(product.n, across), multiple);
    if (width >= (rounds <= 1 ? 48 : 128) && width <= 256) all.insert(narrow(width));
  }
  return all;
}

/// Whether a thread has the registers for its sums. The largest tiles pay only on long depths of plain matrices.
bool fits(const Product& product, const Rows& rows, int tile_n) {
  const int own_rows = rows.tile_m / (rows.pingpong ? 1 : rows.consumers);
  const int sums = own_rows * round_up(tile_n, 16) / 128;
  if (product.splits_f32) return own_rows == 64 && !rows.pingpong && sums <= (rows.consumers == 3 ? 48 : 64);
  const bool deep = !product.windowed && product.pass == Sm90Pass::plain && product.channels >= 1024;
  const bool trades = deep && rows.consumers > 1 && !rows.pingpong;
  return sums <= (rows.consumers == 3 ? (trades ? 96 : 80) : (trades ? 176 : 128));
}

/// Rows of 128 bytes; or narrower ones where that saves on overhang. A weight gradient's steps may be twice as long,
/// since each takes the producer longer.
std::vector<int> depths(const Product& product) {
  if (product.splits_f32) return {Sm90Spec::split_depth};
  if (product.is_packed()) return {128, 256};
  if (takes_deep_steps(product)) return {128 / product.element_bytes(), 256 / product.element_bytes()};
  if (product.scaled) return {128 / product.element_bytes()};
  if (product.pass == Sm90Pass::weight)
    return product.a.across && product.b.across ? std::vector{64, 128} : std::vector{128 / product.element_bytes()};
  const bool exact = product.windowed && product.inner_batch.size > 1;
  std::vector<int> all;
  for (int depth = 128 / product.element_bytes(); depth * product.element_bytes() >= 32; depth /= 2) {
    if (exact && product.channels % depth != 0) continue;
    if (all.empty() || 8 * round_up(product.channels, depth) <= 7 * round_up(product.channels, all.back()))
      all.push_back(depth);
  }
  return all;
}

/// A weight gradient's slices: one, and as many as fill the device or half of it, without an empty one.
std::set<int> slice_counts(const Target& target, const Product& product, Choices choices) {
  if (product.pass != Sm90Pass::weight) return {0};
  choices.slices = 1;
  const LaunchPlan whole(target, product, choices);
  const std::int64_t steps = whole.depth.steps;
  const std::int64_t most = std::min({std::int64_t{whole.capacity / whole.schedule.work_count},
                                      steps / choices.split / 2, Product::most_partial_bytes / product.slice_bytes()});
  std::set<int> counts{1};
  for (const std::int64_t count : {most, most / 2}) {
    if (count > 1) counts.insert(static_cast<int>(ceil_div(steps, ceil_div(steps, count))));
  }
  return counts;
}

struct Offer {
  Choices choices;
  double us;
  bool special;  ///< It exists to suit a few sizes, and is kept only where it promises to.
  bool common;
};

/// Adds the ways to run one shape of tile.
void add_schedules(const Target& target, const Product& product, Choices choices, bool special,
                   std::vector<Offer>& offers) {
  const auto add_if_sensible = [&](const Choices& each) {
    const LaunchPlan plan(target, product, each);
    const bool idle = (each.resident || each.pingpong) && plan.rounds() == 1;
    const bool crowded = each.split > 1 && plan.schedule.work_count > 2 * plan.capacity;
    // A large cluster is for a few tiles that would otherwise wait for L2, and must not cost them another round.
    const double even = real(product.batches() * ceil_div(product.m, each.tile_m) * ceil_div(product.n, each.tile_n));
    const bool wasteful =
        each.cluster_m * each.cluster_n > 2 && (plan.rounds() > 2 || even < 0.7 * plan.rounds() * target.units);
    if (!plan.legal || idle || crowded || wasteful) return;
    offers.push_back({each, estimate_us(target, product, plan), special || each.cluster_m * each.cluster_n > 2,
                      is_common(product, plan.spec)});
  };
  const auto add = [&](Choices each) {
    for (const int slices : slice_counts(target, product, each)) {
      each.slices = slices;
      add_if_sensible(each);
    }
  };
  const std::int64_t steps = product.steps(choices.tile_k);
  for (choices.blocks = 1; choices.blocks <= 4; ++choices.blocks) {
    const auto with = [&](auto Choices::*member, auto value) {
      Choices changed = choices;
      changed.*member = value;
      return changed;
    };
    add(choices);
    add(with(&Choices::resident, true));
    for (const int split : {2, 3, 4, 6, 8}) {
      // Decoding wants many warps, evenly spread.
      if (!choices.pingpong && steps >= std::int64_t{2} * split && (choices.blocks <= 2 || product.is_packed()))
        add(with(&Choices::split, split));
    }
    if (choices.blocks > 2) continue;
    if (steps >= 4 && product.m > choices.tile_m && choices.tile_n >= 64) add(with(&Choices::cluster_m, 2));
    if (steps >= 4 && product.n > choices.tile_n && product.m >= 32) add(with(&Choices::cluster_n, 2));
    for (const auto& [down, across] : {std::pair(2, 2), {4, 1}, {1, 4}, {4, 2}, {2, 4}}) {
      if (choices.blocks > 1 || choices.pingpong || product.pass != Sm90Pass::plain || steps < 16) break;
      Choices clustered = with(&Choices::cluster_m, down);
      clustered.cluster_n = across;
      add(clustered);
    }
  }
}

void add_tiles(const Target& target, const Product& product, bool swap, std::vector<Offer>& offers) {
  const std::set<int> usual = swap ? std::set<int>() : usual_widths(product);
  for (const int tile_k : depths(product)) {
    for (const Rows& rows : row_shapes) {
      std::set<int> widths = filling_widths(target, product, rows.tile_m, swap ? 8 : 16);
      widths.insert(usual.begin(), usual.end());
      for (const int tile_n : widths) {
        const bool few_stages =
            !product.scaled && tile_k > 64 && rows.tile_m + tile_n > 192 && takes_deep_steps(product);
        if (!fits(product, rows, tile_n) || few_stages) continue;
        Choices choices{rows.tile_m, tile_n, tile_k, rows.consumers, rows.pingpong};
        choices.swap = swap;
        add_schedules(target, product, choices, !usual.contains(tile_n), offers);
      }
    }
  }
}

}  // namespace

bool takes_deep_steps(const Product& product) {
  const std::int64_t outputs = product.m * product.n;
  if (product.element_bytes() == 1) return product.channels > 256 && (product.m <= 256 || outputs <= 1 << 20);
  return !product.scaled && product.element_bytes() == 2 && product.pass == Sm90Pass::plain && outputs <= 1 << 22 &&
         product.taps * product.channels >= 512 && (!product.windowed || product.channels % 128 == 0);
}

std::vector<Config> space(const Target& target, const plugin::Problem& problem, bool only_common) {
  const Product product(problem);
  std::vector<Offer> offers;
  add_tiles(target, product, false, offers);
  // Tiles come in finer steps along B, so an awkward m may fit better there.
  const bool few_tiles = product.m > 128 && product.m * product.n <= std::int64_t{5} * target.units * 128 * 256;
  if (!product.conv && !product.scaled && !product.splits_f32 && !product.contraction.epilogue.gated && few_tiles &&
      product.channels >= 1024) {
    const Product swapped(problem, true);
    if (swapped.refusal.empty() && swapped.output->stores != Sm90Stores::elements)
      add_tiles(target, swapped, true, offers);
  }
  if (offers.empty()) return {};
  const double promising = 1.15 * std::ranges::min(offers, {}, &Offer::us).us;
  std::vector<Config> configs;
  for (const Offer& offer : offers) {
    if ((offer.common || !only_common) && (!offer.special || offer.us <= promising))
      configs.push_back(offer.choices.config());
  }
  return configs;
}

bool is_common(const Product& product, const Sm90Spec& spec) {
  if (product.scaled) return is_common_for_scaled(product, spec);
  if (spec.splits_f32) return spec.tile_n == 32 ? spec.consumers == 2 : spec.consumers > 1 && spec.tile_n % 64 == 0;
  if (spec.swapped) return false;
  if (spec.row_bytes() > 128)
    return spec.windows == 0 && spec.tile_m == 64 && spec.consumers == 1 && !spec.split &&
           (spec.tile_n == 32 || spec.tile_n == 48);
  // Loading the addend element by element leaves the largest tiles short of registers.
  if (spec.epilogue.has_addend && spec.addend == Sm90Addend::elements && spec.sums_per_thread() > 96) return false;
  struct Shape {
    int tile_m, tile_n, consumers;
    bool pingpong, split;

    bool operator==(const Shape&) const = default;
  };
  constexpr auto common = std::to_array<Shape>({{64, 64, 1, false, false},
                                                {64, 128, 1, false, false},
                                                {128, 96, 2, false, false},
                                                {128, 128, 2, false, false},
                                                {128, 160, 2, false, false},
                                                {128, 192, 2, false, false},
                                                {128, 256, 2, false, false},
                                                {192, 64, 3, false, false},
                                                {64, 256, 2, true, false},
                                                {128, 32, 2, true, false},
                                                {128, 128, 2, true, false},
                                                {64, 32, 1, false, true},
                                                {64, 64, 1, false, true},
                                                {128, 128, 2, false, true}});
  return std::ranges::count(common, Shape{spec.tile_m, spec.tile_n, spec.consumers, spec.pingpong, spec.split}) != 0;
}

}  // namespace strop::cuda::sm90
