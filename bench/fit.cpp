// Fits the constants of the GPU's cost models to the times in a tuning database, and writes them into their sources.
//
//   bench_fit tuning.db $(grep -rl '^STROP_FITTED' plugins)
//
// It needs no device. Every fourth problem, by the hash of its key, is held out, and only tests the fit.
#include <dlfcn.h>
#include <fmt/format.h>

#include <Eigen/Dense>
#include <deque>
#include <regex>

#include "dispatch/dispatcher.hpp"
#include "operations/list.hpp"
#include "runtime/output_file.hpp"
#include "runtime/parallel.hpp"
#include "runtime/text_file.hpp"
#include "strop/strop.hpp"

namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using namespace strop;

constexpr int rounds = 14;
/// A candidate counts for less the further it lies behind the best, both in time and by its estimate.
constexpr double nearness = 0.12;
/// How firmly a problem's estimates keep to the scale of its times, and each constant to its first value.
constexpr double scale_weight = 0.3;
constexpr double prior_weight = 0.04;

/// How much the expected loss of an untuned choice counts beside the errors, and how close two estimates must be for
/// either to be chosen in that expectation.
constexpr double choice_weight = 3;
constexpr double choice_blur = 0.03;

/// A number in a source, and the same in the loaded plug-in.
struct Constant {
  std::size_t source, begin, length;
  double* value;
};

std::vector<Constant> constants_of(std::span<const std::string> texts, void* plugin) {
  const std::regex declaration(R"(STROP_FITTED\(\w+, (\w+)\)\s*\{([^}]*)\})");
  const std::regex member(R"(= ([-+.0-9e]+))");
  std::vector<Constant> all;
  for (std::size_t source = 0; source < texts.size(); ++source) {
    const std::string& text = texts[source];
    for (std::sregex_iterator each(text.begin(), text.end(), declaration), end; each != end; ++each) {
      auto* value = static_cast<double*>(dlsym(plugin, each->str(1).c_str()));
      for (std::sregex_iterator number((*each)[2].first, (*each)[2].second, member); number != end; ++number, ++value) {
        if (value == nullptr || *value != std::stod(number->str(1)))
          throw std::runtime_error("the plug-in was built with another " + each->str(1));
        all.push_back({source, std::size_t((*number)[1].first - text.begin()), std::size_t(number->length(1)), value});
      }
    }
  }
  return all;
}

/// A problem's measured candidates as an untuned call would build them. Times are logarithms.
struct Sample {
  Sample(const Device& device, const History& history)
      : task(device.dispatcher().processor(), detail::problem_of_key(history.problem)),
        held_out(std::hash<std::string>()(history.problem) % 4 == 0) {
    const auto families = device.dispatcher().families();
    std::vector<double> measured;
    for (Ranked& ranked :
         device.explain(task.problem(), {.select = Select::heuristic, .engines = Engines::native}).ranking) {
      const auto record = std::ranges::find(history.records, ranked.candidate.name(),
                                            [](const Record& each) { return each.measurement.kernel; });
      if (record == history.records.end() || !record->measurement.ok()) continue;
      const auto* family = *std::ranges::find(families, ranked.candidate.family,
                                              [](const detail::Family* each) { return each->info().name; });
      contenders.push_back({family, std::move(ranked.candidate)});
      measured.push_back(std::log(record->measurement.us));
    }
    times = Eigen::Map<VectorXd>(measured.data(), std::ssize(measured));
    for (const Record& record : history.records) {
      if (record.measurement.ok() && record.estimate_us > 0) tuned = std::min(tuned, std::log(record.measurement.us));
    }
  }

  VectorXd estimates() const {
    return VectorXd::NullaryExpr(times.size(), [this](Eigen::Index at) {
      const auto& [family, candidate] = contenders[at];
      return std::log(family->candidates(task, {candidate.config})[0].estimate.us.value_or(1));
    });
  }

  /// Estimates as an untuned call sees them.
  VectorXd untuned(VectorXd order) const {
    for (Eigen::Index at = 0; at < order.size(); ++at)
      order[at] += contenders[at].candidate.estimate.tuned_only ? 9 : 0;
    return order;
  }

  /// The logarithm of the untuned speed over the tuned one.
  double regret() const {
    const VectorXd order = untuned(estimates());
    return tuned - times[std::ranges::min_element(order) - order.begin()];
  }

  detail::Task task;
  bool held_out;
  std::vector<detail::Contender> contenders;
  VectorXd times;
  double tuned = HUGE_VAL;
};

void report(const char* when, const std::deque<Sample>& samples) {
  for (const bool held_out : {false, true}) {
    double total = 0;
    int count = 0;
    for (const Sample& sample : samples) {
      if (sample.held_out == held_out) total += sample.regret(), ++count;
    }
    fmt::print("{}, untuned / tuned speed on {} problems {}: {:.3f}\n", when, count,
               held_out ? "held out" : "in the fit", std::exp(total / std::max(count, 1)));
  }
}

/// One damped step of Gauss and Newton's method, in the logarithms of the constants.
void improve(const std::vector<const Sample*>& samples, std::span<const Constant> constants, const VectorXd& first) {
  constexpr double nudge = 0.05;
  constexpr double longest_step = 0.4;
  const Eigen::Index count = std::ssize(constants);
  std::vector<VectorXd> estimates(samples.size());
  std::vector<MatrixXd> slopes(samples.size());
  detail::for_each_index(samples.size(), [&](std::size_t at) {
    estimates[at] = samples[at]->estimates();
    slopes[at].resize(estimates[at].size(), count);
  });
  VectorXd drift(count);
  for (Eigen::Index which = 0; which < count; ++which) {
    double& value = *constants[which].value;
    drift[which] = std::log(value / first[which]);
    const double kept = std::exchange(value, value * std::exp(nudge));
    detail::for_each_index(samples.size(), [&](std::size_t at) {
      slopes[at].col(which) = (samples[at]->estimates() - estimates[at]) / nudge;
    });
    value = kept;
  }

  MatrixXd curvature = MatrixXd::Identity(count, count) * prior_weight * 3;
  VectorXd gradient = prior_weight * drift;
  for (std::size_t at = 0; at < samples.size(); ++at) {
    const auto near = [](const VectorXd& times) {
      return ((times.minCoeff() - times.array()) / nearness).exp().eval();
    };
    const VectorXd errors = estimates[at] - samples[at]->times;
    VectorXd weights = near(samples[at]->times) + near(estimates[at]) + 0.02;
    weights /= weights.sum();
    // Only the order within a problem decides, so most of what all its estimates share is taken out.
    const VectorXd own = errors.array() - (1 - scale_weight) * weights.dot(errors);
    const MatrixXd slope = slopes[at].rowwise() - (1 - scale_weight) * weights.transpose() * slopes[at];
    weights.array() /= (own.array().square() + nearness * nearness / 4).sqrt();  // An outlier pulls no harder.
    curvature += slope.transpose() * weights.asDiagonal() * slope;
    gradient += slope.transpose() * weights.asDiagonal() * own;

    const VectorXd order = samples[at]->untuned(estimates[at]);
    VectorXd chances = ((order.minCoeff() - order.array()) / choice_blur).exp();
    chances /= chances.sum();
    const VectorXd losses = samples[at]->times.array() - chances.dot(samples[at]->times);
    const MatrixXd sway = (slopes[at].rowwise() - chances.transpose() * slopes[at]) / choice_blur;
    gradient -= choice_weight * sway.transpose() * chances.cwiseProduct(losses);
    curvature += choice_weight * sway.transpose() * chances.cwiseProduct(losses.cwiseAbs()).asDiagonal() * sway;
  }
  const VectorXd step = curvature.ldlt().solve(-gradient);
  for (Eigen::Index which = 0; which < count; ++which)
    *constants[which].value *= std::exp(std::clamp(step[which], -longest_step, longest_step));
}

void fit(const char* database, std::span<char* const> paths) {
  const Context context;
  const std::array cards{std::pair("H100", context.architecture("H100")),
                         std::pair("H200", context.architecture("H200"))};
  std::vector<std::string> texts;
  for (const char* path : paths) texts.push_back(detail::read_text_file(path));
  std::vector<Constant> constants = constants_of(texts, dlopen(STROP_CUDA_PLUGIN, RTLD_NOW));

  std::deque<Sample> samples;
  std::vector<const Sample*> fitted;
  for (const auto& [card, device] : cards) {
    DatabaseFile(database).for_each({.device = card}, [&, &device = device](const History& history) {
      if (samples.emplace_back(device, history).contenders.size() < 2) return samples.pop_back();
      if (!samples.back().held_out) fitted.push_back(&samples.back());
    });
  }
  if (fitted.empty()) throw std::runtime_error(fmt::format("{} has no search on an H100 or H200 to fit", database));
  const VectorXd first =
      VectorXd::NullaryExpr(std::ssize(constants), [&](Eigen::Index at) { return *constants[at].value; });
  report("before", samples);
  for (int round = 0; round < rounds; ++round) improve(fitted, constants, first);
  report("after", samples);

  std::ranges::reverse(constants);  // A replacement moves the text after it.
  for (const auto& each : constants) {
    texts[each.source].replace(each.begin, each.length, fmt::to_string(std::stod(fmt::format("{:.3g}", *each.value))));
  }
  for (std::size_t source = 0; source < texts.size(); ++source) detail::write_file(paths[source], texts[source]);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: bench_fit DATABASE SOURCE...");
  fit(arguments[1], std::span(arguments, count).subspan(2));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
