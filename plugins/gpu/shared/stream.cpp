#include "gpu/shared/stream.hpp"

#include <fmt/format.h>

#include <fmt/ranges.h>

#include <numeric>
#include <set>

#include "common/last_answer.hpp"
#include "gpu/shared/direct.hpp"
#include "gpu/shared/stream_cost.hpp"

namespace strop::gpu {
namespace {

constexpr int most_filters = 256;
constexpr int most_plane_taps = 128;  // Each is an instruction of its own.
constexpr int largest_box = 256;

/// Registers for each thread, roughly.
int registers_of(const StreamSpec& spec) {
  const EpilogueSpec& epilogue = spec.epilogue;
  const int addend = !epilogue.has_addend ? 0 : spec.out_vector > 1 ? size_of(epilogue.addend) / 2 : 2;
  return spec.strips * spec.columns() / 2 + spec.own_filters() * (epilogue.held_count() + spec.strips * addend) +
         (spec.affine                                   ? 88
          : epilogue.program.size > 4 || spec.cell != 0 ? 56
                                                        : 46);
}

/// The widths of a slice that waste least, for each number of slices. Wider runs make wider stores.
std::set<int, std::greater<>> slice_widths(int filters) {
  std::set<int, std::greater<>> widths;
  for (int slices = 1; slices <= ceil_div(filters, 16); ++slices) {
    const int least = ceil_div(filters, slices);
    widths.insert(round_up(least, least <= 4 ? 4 : least <= 8 || (slices == 1 && least <= 40) ? 8 : 16));
  }
  return widths;
}

/// The widest panel, and narrower ones where those overhang less. In groups none may overhang.
std::vector<int> panel_widths(const Streamed& problem) {
  std::vector<int> widths;
  for (int width = 64; width >= 8; width /= 2) {
    const int padded = round_up(problem.channels, width);
    if (problem.groups > 1 && padded != problem.channels) continue;
    if (!widths.empty() && padded == round_up(problem.channels, widths.back())) continue;
    std::erase_if(widths, [&](int wider) { return 2 * round_up(problem.channels, wider) >= 3 * padded; });
    widths.push_back(width);
  }
  return widths;
}

/// Completes the choices with the largest stages of which several fit, and with the next smaller.
void add_stagings(const Target& target, const Streamed& problem, const StreamTraits& traits, StreamChoices choices,
                  std::vector<Config>& configs) {
  for (const int width : panel_widths(problem)) {
    choices.panel = width;
    const int panels = ceil_div(problem.channels, width);
    for (choices.panels = std::min(panels, 5); choices.panels > 0; --choices.panels) {
      const StreamPlan plan(target, problem, traits, choices);
      if (panels % choices.panels != 0 || !plan.legal) continue;
      configs.push_back(choices.config());
      if (plan.spec.stages > 2) break;
    }
    // Half a panel may leave room for a ring where a whole one does not.
    choices.panel = width / 2, choices.panels = 1;
    const bool crowded = width == 64 && problem.channels % 64 == 0;
    if (const StreamPlan plan(target, problem, traits, choices); crowded && plan.legal && plan.spec.stages < 6)
      configs.push_back(choices.config());
  }
}

std::vector<Config> stream_space(const Target& target, const Streamed& problem, const StreamTraits& traits) {
  std::vector<Config> configs;
  for (const bool stack : {true, false}) {
    int widths_taken = 0;
    for (const int filters : slice_widths(problem.filters)) {
      const std::size_t before = configs.size();
      for (const bool square : {false, true}) {
        for (const int strips : {1, 2, 4}) {
          for (const int warps : traits.warps)
            add_stagings(target, problem, traits, {stack, filters, square, strips, warps, 0, 0}, configs);
        }
      }
      if (configs.size() > before && ++widths_taken == (filters > 32 ? 2 : 1)) break;
      if (widths_taken >= 2) break;
    }
  }
  return configs;
}

std::shared_ptr<const Streamed> last_streamed(const plugin::Problem& problem) {
  return last_answer(problem.key(), [&] { return std::make_shared<const Streamed>(problem); });
}

plugin::Description with_operations(plugin::Description description) {
  description.operations = "conv,conv_transpose,conv_backward_data";
  description.understands = "program,x_affine,x_activation,statistics";
  return description;
}

}  // namespace

Streamed::Streamed(const plugin::Problem& problem)
    : contraction(contraction_of(problem)),
      affine(problem.find("x_affine")),
      activation(problem.activation("x_activation")),
      statistics(problem.find("statistics")) {
  const plugin::Conv conv(problem);
  groups = narrow(conv.groups);
  refusal = refusal_of_types(contraction.a, contraction.b, false);
  if (refusal.empty()) refusal = refusal_of_sizes(conv);
  if (refusal.empty()) refusal = describe();
}

std::string Streamed::describe() {
  const auto& [x, out, addend] = std::tie(contraction.a, contraction.out, contraction.epilogue.addend);
  channels = narrow(contraction.depth.back().size);
  filters = narrow(contraction.n());
  if (contraction.phases > 1) return "takes a transposed convolution or a data gradient only at stride 1";
  if (contraction.k() <= channels) return "needs a filter of more than one tap";
  if (channels % 8 != 0) return fmt::format("needs each group's channels in multiples of 8, got {}", channels);
  if (filters > most_filters) return fmt::format("needs at most {} filters in a group, got {}", most_filters, filters);
  if (channel_width(x, 8) != 8 || std::ranges::min(x.strides) < 0)
    return "needs the input with its channels last, and its strides in positive multiples of 16 bytes";
  if (out.strides[1] != 1 && out.shape[1] > 4) return "needs the output with its channels last";
  if (const std::int64_t stride = contraction.windows.back().stride; stride > 2)
    return fmt::format("needs a stride of at most 2 along the rows, got {}", stride);

  std::int64_t pixels = 1;
  for (std::size_t dim = contraction.windows.size(); dim-- > 0; pixels *= contraction.rows[dim + 1].size) {
    const auto& [window, row, tap] =
        std::tie(contraction.windows[dim], contraction.rows[dim + 1], contraction.depth[dim]);
    dimensions.push_back({{narrow(window.input), narrow(row.size), narrow(window.padding), x.strides[dim + 2], tap.b,
                           row.out, row.addend, pixels, 0},
                          {narrow(tap.size), narrow(window.stride), tap.size > 1 ? narrow(window.dilation) : 1}});
  }
  const Axis& images = contraction.rows.front();
  dimensions.push_back({{narrow(images.size), narrow(images.size), 0, images.a, 0, images.out, images.addend, pixels,
                         narrow(2 * x.shape[1])}});
  out_vector = std::gcd(filters, std::min(channel_width(out, 8), addend ? channel_width(*addend, 8) : 8));
  if (!statistics) return {};
  cell = narrow(out.shape[1] / statistics->shape[2]);
  const bool whole = out.shape.back() % plugin::pixels_in_run == 0 && filters % cell == 0;
  return whole ? "" : "needs rows of whole runs of 16 pixels, and groups of whole cells, for statistics";
}

StreamChoices StreamChoices::from(const Config& config) {
  const auto get = [&config](std::string_view name) { return integer(config, name); };
  return {get("stack") != 0, get("filters"), get("square") != 0, get("strips"),
          get("warps"),      get("panel"),   get("panels")};
}

Config StreamChoices::config() const {
  return {{"stack", stack ? 1 : 0}, {"filters", filters}, {"square", square ? 1 : 0}, {"strips", strips},
          {"warps", warps},         {"panel", panel},     {"panels", panels}};
}

StreamPlan::StreamPlan(const Target& target, const Streamed& problem, const StreamTraits& traits,
                       const StreamChoices& choices) {
  const Contraction& contraction = problem.contraction;
  if (choices.panel < 8 || !assign_axes(problem, choices.stack)) return;
  spec.input = contraction.a.dtype;
  spec.filters = choices.filters;
  spec.panel_channels = choices.panel;
  spec.panels = choices.panels;
  spec.channel_parts = ceil_div(problem.channels, spec.panels * spec.panel_channels);
  // Where there is no swizzle, a gap after each pixel puts eight of them in different banks.
  spec.pixel_bytes = spec.row_bytes() + (traits.warpgroups || spec.pairs_taps() ? 0 : 16);
  spec.square = choices.square;
  spec.strips = choices.strips;
  spec.team_warps = traits.warpgroups ? 4 : choices.warps;
  spec.teams = choices.warps / spec.team_warps;
  spec.affine = problem.affine.has_value();
  spec.activation = plugin::op_of(problem.activation);
  spec.out_vector = std::min(spec.run(), problem.out_vector);
  spec.epilogue = epilogue_spec(contraction.epilogue, contraction.out);
  spec.cell = problem.cell;

  const Axis& columns = contraction.columns;
  params.channel = {problem.channels, problem.filters, 0, 1, contraction.depth.back().b,
                    columns.out,      columns.addend,  0, 2};
  params.w_filter = columns.b;
  params.w_group = problem.groups > 1 ? contraction.batch.front().b : 0;
  params.group_slices = Divisor(ceil_div(problem.filters, spec.filters));
  params.slices = Divisor(i64{problem.groups} * params.group_slices.value);
  params.staggered = spec.teams <= 3;  // More fall out of step by themselves.
  params.settled = contraction.b.constant;
  params.all_channels = narrow(contraction.a.shape[1]);
  params.cells = spec.cell == 0 ? 0 : narrow(contraction.out.shape[1] / spec.cell);

  const bool wasted = (spec.strips > 1 && spec.tile_width() / 2 >= params.across.output) ||
                      (spec.square && params.down.output <= 2 && spec.down.count == 1);
  legal = !wasted && spec.columns() <= 256 && spec.taps() <= most_plane_taps &&
          std::max(spec.halo_width() * spec.across.stride, spec.halo_height()) <= largest_box &&
          (!spec.affine || !spec.square || params.down.affine == 0) &&
          (spec.cell == 0 || (!spec.square && spec.cell <= spec.run())) &&
          (problem.groups == 1 || problem.channels % (spec.panels * spec.panel_channels) == 0) &&
          fit(target, traits.warpgroups) && deal(target);
}

/// Without stacking, a tile lies in the innermost two dimensions. With it, the walk takes the outermost that it can.
bool StreamPlan::assign_axes(const Streamed& problem, bool stack) {
  std::array<Streamed::Dimension, 4> axes{};
  std::ranges::copy(problem.dimensions, axes.begin());
  if (stack && !axes[2].can_stack()) std::swap(axes[1], axes[2]);
  if (stack && !axes[2].can_stack()) return false;
  spec.across = axes[0].taps, spec.down = axes[1].taps;
  spec.stacked = stack ? axes[2].taps.count : 1;
  spec.along = stack ? StreamTaps{1, 1, 1} : axes[2].taps;
  params.across = axes[0].axis, params.down = axes[1].axis, params.walk = axes[2].axis, params.batch = axes[3].axis;
  return true;
}

/// Gives the rings what the weights leave of shared memory.
bool StreamPlan::fit(const Target& target, bool warpgroups) {
  const std::int64_t weight_bytes =
      i64{spec.along.count} * spec.channel_parts * spec.part_bytes() + StreamSpec::flag_bytes;
  const int registers = round_up(registers_of(spec) + (warpgroups ? 0 : 8 * spec.strips + 24), 8);
  const int most_blocks = vendor::capabilities(target).registers / (registers * spec.threads());
  if (weight_bytes > target.shared_bytes || registers > 255) return false;
  for (resident_blocks = std::min(most_blocks, warpgroups ? 1 : 4); resident_blocks > 0; --resident_blocks) {
    for (spec.stages = warpgroups ? 8 : 4; spec.stages >= 2; --spec.stages) {
      // Twice what hides the memory's latency is enough.
      const bool lavish = spec.stages > 3 && (spec.stages - 2) * spec.teams * spec.stage_bytes() > 96 << 10;
      if (!lavish && spec.weights_at() + weight_bytes <= shared_bytes_each(target, resident_blocks)) return true;
    }
  }
  return false;
}

bool StreamPlan::deal(const Target& target) {
  params.tiles_across = Divisor(ceil_div(params.across.output, spec.tile_width()));
  params.tiles_down = Divisor(ceil_div(params.down.output, spec.tile_height()));
  params.planes = Divisor(params.walk.output);
  const double work =
      real(params.tiles_across.value) * params.tiles_down.value * params.planes.value * params.batch.output;
  if (work > 0x1p30) return false;
  params.work = static_cast<int>(work);
  const int blocks = std::clamp(target.units * resident_blocks / params.slices.value, 1, params.work);
  params.streams = blocks * spec.teams;
  return true;
}

Grid StreamPlan::grid() const {
  return {i64{params.streams} / spec.teams * params.slices.value, spec.threads(),
          spec.weights_at() + spec.slice_bytes()};
}

StreamFamily::StreamFamily(std::shared_ptr<Runtime> runtime, plugin::Description description, StreamTraits traits)
    : JitFamily(std::move(runtime), with_operations(description)), traits_(std::move(traits)) {}

std::string StreamFamily::refusal(const Target& target, const plugin::Problem& problem) const {
  const auto streamed = last_streamed(problem);
  if (std::string reason = refusal_of_mma(target, streamed->contraction.a, streamed->contraction.b); !reason.empty())
    return reason;
  if (!streamed->refusal.empty() || !space(target, problem).empty()) return streamed->refusal;
  return fmt::format("needs a tile with its halo, and the weights of 16 filters, to fit {} bytes of shared memory",
                     target.shared_bytes);
}

std::vector<Config> StreamFamily::space(const Target& target, const plugin::Problem& problem) const {
  return last_answer(fmt::format("{} {} {} {}", problem.key(), description().name, target.shared_bytes, target.units),
                     [&] { return stream_space(target, *last_streamed(problem), traits_); });
}

StreamPlan StreamFamily::plan(const Target& target, const Streamed& problem, const Config& config) const {
  return {target, problem, traits_, StreamChoices::from(config)};
}

Estimate StreamFamily::estimate(const Target& target, const plugin::Problem& problem, const Config& config) const {
  const auto streamed = last_streamed(problem);
  const StreamPlan planned = plan(target, *streamed, config);
  return {.us = stream_us(target, streamed->contraction, traits_, planned),
          .workspace_bytes = planned.params.settled ? 0 : planned.packed_bytes(),
          .yields = yields_to_vendor(target, streamed->contraction)};
}

std::string StreamFamily::spec(const Target& target, const plugin::Problem& problem, const Config& config) const {
  return "StreamSpec" + initialiser(plan(target, Streamed(problem), config).spec);
}

StreamKernel::StreamKernel(const Target& target, Streamed problem, const StreamPlan& plan,
                           const std::shared_ptr<const Module>& module)
    : problem_(std::move(problem)),
      params_(plan.params),
      packed_bytes_(plan.packed_bytes()),
      pack_(module, target, "pack",
            {i64{StreamSpec::packing_blocks} * params_.slices.value, StreamSpec::packing_threads}),
      settle_(module, target, "settle", {.threads = warp_size}),
      convolve_(module, target, "convolve", evenly_spread(target, plan.grid())) {
  const StreamSpec& spec = plan.spec;
  std::vector<int> order(spec.slots());
  for (int slot = 0; slot < spec.slots(); ++slot) order[slot] = spec.tap_in(slot);
  form_ = fmt::format("{} {}", fmt::join(order, ","),
                      std::tuple(problem_.contraction.origin.b, params_.w_group, params_.w_filter, params_.walk.w,
                                 params_.down.w, spec.stacked, spec.filters, spec.panel_channels, packed_bytes_));
}

StreamParams StreamKernel::bound_weights(const Arguments& arguments) const {
  StreamParams params = params_;
  params.packed = static_cast<char*>(params.settled ? arguments.prepared : arguments.workspace);
  const auto* const weights = static_cast<const u16*>(problem_.contraction.b.address(arguments));
  params.w = weights == nullptr ? nullptr : weights + problem_.contraction.origin.b;
  return params;
}

void StreamKernel::prepare(const Arguments& arguments) const {
  const StreamParams params = bound_weights(arguments);
  pack_(params, arguments.stream);
  settle_(params, arguments.stream);
}

void StreamKernel::run(const Arguments& arguments) const {
  const Contraction& contraction = problem_.contraction;
  StreamParams params = bound_weights(arguments);
  if (!params.settled) pack_(params, arguments.stream);
  params.x = contraction.a.address(arguments);
  params.epilogue = epilogue_params(contraction.epilogue, contraction.out, arguments);
  if (problem_.affine) params.affine = static_cast<const float*>(problem_.affine->address(arguments));
  if (problem_.statistics) params.statistics = static_cast<float*>(problem_.statistics->address(arguments));
  launch(convolve_, params, arguments.stream);
}

}  // namespace strop::gpu
