// strop tune.
#include "formats/bucket.hpp"
#include "output.hpp"

namespace strop::cli {
namespace {

/// Every row in its place. One that was not searched shows the choice that it now gets from its neighbours.
Json with_followers(const Setup& setup, std::span<const formats::Row> rows, std::span<const std::size_t> leaders,
                    const Json& searched) {
  Json all = Json::array();
  auto next = searched.begin();
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (leaders[index] == index) {
      all.push_back(*next++);
      continue;
    }
    const Explanation why = setup.device.explain(rows[index].problem, setup.plan);
    all.push_back({{"name", rows[index].name},
                   {"kernel", why.ranking.empty() ? Json() : Json(why.ranking.front().candidate.name())},
                   {"us", nullptr},
                   {"evaluations", 0},
                   {"bucket", rows[leaders[index]].name}});
  }
  return all;
}

}  // namespace

Exit tune(const Options& options) {
  const Setup setup(options);
  const std::vector<formats::Row> rows = read_rows(options);
  const std::vector<std::size_t> leaders = formats::bucket_leaders(rows, options.buckets);
  std::vector<formats::Row> searched;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (leaders[index] == index) searched.push_back(rows[index]);
  }
  RowLoop loop(options, setup, std::move(searched));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    result["us"] = nullptr;
    const Tuning tuning = setup.device.tune(row.problem, loop.plan_options());
    if (options.all) list_candidates(result, tuning);
    result["evaluations"] = tuning.evaluations;
    result["failures"] = std::ranges::count(tuning.measurements, false, &Measurement::ok);
    if (tuning.measurements.empty() || !tuning.measurements.front().ok()) {
      const std::string reason = tuning.measurements.empty() ? "" : ": " + tuning.measurements.front().reason;
      throw Error(ErrorCode::unsupported, "no candidate passed" + reason);
    }
    const Measurement& best = tuning.measurements.front();
    result.update({{"kernel", best.kernel}, {"spread", best.spread}, {"workspace_bytes", best.workspace_bytes}});
    add_rates(result, row.problem, best.us);
    return true;
  });
  loop.rows() = with_followers(setup, rows, leaders, loop.rows());
  if (options.json) {
    print_json(loop.document());
    return status;
  }
  print_table(loop.rows(), {{"name", "name"},
                            {"µs", "us", "{:.2f}"},
                            {"TFLOP/s", "tflops", significant},
                            {"GB/s", "gbps", significant},
                            {"timed", "evaluations", "{:.0f}"},
                            {"bucket", "bucket"},
                            {"kernel", "kernel"},
                            {"error", "error"}});
  print_candidates(loop.rows());
  return status;
}

}  // namespace strop::cli
