// strop tune.
#include <charconv>

#include "formats/bucket.hpp"
#include "lookahead.hpp"
#include "output.hpp"
#include "problem/fail.hpp"

namespace strop::cli {
namespace {

/// The searches are dealt out in turn, and each takes the rest of its bucket along.
void keep_shard(std::string_view text, std::vector<formats::Row>& rows, std::vector<std::size_t>& leaders) {
  const auto number = [](std::string_view word) -> std::optional<std::size_t> {
    std::size_t value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    return error == std::errc{} && end == word.end() ? std::optional(value) : std::nullopt;
  };
  const std::size_t slash = text.find('/');
  const auto shard = number(text.substr(0, slash));
  const auto count = number(slash == std::string_view::npos ? "" : text.substr(slash + 1));
  if (!shard || !count || *shard >= *count) detail::reject("--shard is '{}', but must be I/N with 0 <= I < N", text);

  std::map<std::size_t, std::size_t> turns;
  std::vector<std::size_t> places(rows.size());
  std::vector<formats::Row> own_rows;
  std::vector<std::size_t> own_leaders;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (turns.try_emplace(leaders[index], turns.size()).first->second % *count != *shard) continue;
    places[index] = own_rows.size();
    own_rows.push_back(std::move(rows[index]));
    own_leaders.push_back(leaders[index]);
  }
  for (std::size_t& leader : own_leaders) leader = places[leader];
  rows = std::move(own_rows);
  leaders = std::move(own_leaders);
}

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
  std::vector<formats::Row> rows = read_rows(options);
  std::vector<std::size_t> leaders = formats::bucket_leaders(rows, options.buckets);
  if (!options.shard.empty()) {
    keep_shard(options.shard, rows, leaders);
    // Even a shard with nothing to do leaves a database to merge.
    if (rows.empty()) DatabaseFile(setup.context.database_path(), DatabaseFile::Mode::create).add({});
  }
  std::vector<formats::Row> searched;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (leaders[index] == index) searched.push_back(rows[index]);
  }
  Lookahead lookahead(setup, searched);
  RowLoop loop(options, setup, std::move(searched));
  const Exit status = loop.run([&](const formats::Row& row, Json& result) {
    result["us"] = nullptr;
    lookahead.await_next();
    const Tuning tuning = loop.pace().charge([&] { return setup.device.tune(row.problem, loop.plan_options()); });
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
    flag_noise(result, best.spread);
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
                            {"warning", "warning"},
                            {"error", "error"}});
  print_candidates(loop.rows());
  return status;
}

}  // namespace strop::cli
