// The traces of PyTorch's profiler. They can be far larger than memory, so they are read event by event, and of each
// call only its time and the number of its arguments' text are kept.
#include <istream>
#include <unordered_map>

#include "formats/workload/readers.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"

namespace strop::formats {
namespace {

using detail::reject;

constexpr std::size_t longest_event = std::size_t{4} << 20U;
constexpr int deepest_event = 32;
constexpr std::size_t most_distinct_bytes = std::size_t{64} << 20U;
constexpr std::size_t most_calls = std::size_t{1} << 24U;

/// Hands a source's blocks to the parser, and counts them.
class BlockBuffer final : public std::streambuf {
 public:
  explicit BlockBuffer(const Blocks& next) : next_(next) {}

  void start_event() { in_event_ = 0; }
  bool ended() const { return ended_; }

 private:
  int_type underflow() override {
    if (in_event_ > longest_event) reject("a part of it is longer than the limit of {} MiB", longest_event >> 20U);
    const std::string_view block = next_();
    in_event_ += block.size();
    ended_ = block.empty();
    char* const first = const_cast<char*>(block.data());  // It is only read.
    setg(first, first, first + block.size());
    return ended_ ? traits_type::eof() : traits_type::to_int_type(*first);
  }

  const Blocks& next_;
  std::size_t in_event_ = 0;
  bool ended_ = false;
};

struct Call {
  std::size_t thread;
  double start;
  double end;
  std::size_t arguments;
};

class Trace {
 public:
  void add(const Json& json) {
    const auto name = json.find("name");
    if (name == json.end() || !name->is_string() || !is_traced_operator(name->get_ref<const std::string&>())) return;
    const JsonNode event(json, "an event");
    if (event["cat"].text().starts_with("gpu_") || !event["ts"].json().is_number()) return;
    Json call{{"name", *name}};
    for (const char* key : {"Input Dims", "Input type", "Input Strides", "Concrete Inputs"})
      call[key] = event["args"][key].json();
    const auto [known, fresh] = numbers_.try_emplace(call.dump(), texts_.size());
    if (fresh) texts_.push_back(&known->first), bytes_ += known->first.size();
    if (bytes_ > most_distinct_bytes)
      reject("its distinct calls exceed the limit of {} MiB", most_distinct_bytes >> 20U);
    if (calls_.size() == most_calls) reject("it has more than the limit of {} calls", most_calls);
    const double start = event["ts"].number().value_or(0);
    calls_.push_back({std::hash<std::string>{}(event["pid"].json().dump() + "/" + event["tid"].json().dump()), start,
                      start + event["dur"].number().value_or(0), known->second});
  }

  /// A call within another is part of that one's work. If it is of the same operator, as under autocast, it is the one
  /// that did the work.
  void count_into(RowSink& sink) {
    std::ranges::sort(calls_, {}, [](const Call& call) { return std::tuple(call.thread, call.start, -call.end); });
    const auto name_of = [&](const Call& call) {
      const std::string_view text = *texts_[call.arguments];
      return text.substr(0, text.find(','));
    };
    std::vector<std::int64_t> counts(texts_.size());
    for (auto outer = calls_.begin(), next = outer; outer != calls_.end(); outer = next) {
      auto working = outer;
      const auto is_inside = [&](const auto& call) {
        return call.thread == outer->thread && call.start + call.end < 2 * outer->end;
      };
      for (++next; next != calls_.end() && is_inside(*next); ++next) {
        if (name_of(*next) == name_of(*outer)) working = next;
      }
      ++counts[working->arguments];
    }
    for (std::size_t index = 0; index < counts.size(); ++index) {
      if (counts[index] != 0) add_traced_call(Json::parse(*texts_[index]), counts[index], sink);
    }
  }

 private:
  std::unordered_map<std::string, std::size_t> numbers_;
  std::vector<const std::string*> texts_;
  std::size_t bytes_ = 0;
  std::vector<Call> calls_;
};

}  // namespace

bool is_trace(std::string_view start) {
  start = start.substr(0, trace_opening);
  const auto has = [start](std::string_view key) { return start.find(key) != std::string_view::npos; };
  return has("{") && (has("\"traceEvents\"") || has("\"deviceProperties\"")) && !has("\"problems\"");
}

void read_trace(const Blocks& next, RowSink& sink) {
  Trace trace;
  sink.at(0, [&] {
    BlockBuffer buffer(next);
    const auto keeps = [&](int depth, Json::parse_event_t event, Json& value) {
      if (depth > deepest_event) reject("it is nested deeper than the limit of {}", deepest_event);
      const bool opens = event == Json::parse_event_t::object_start || event == Json::parse_event_t::array_start;
      if (depth > 2 || opens || event == Json::parse_event_t::key) return true;
      if (depth == 2 && value.is_object()) trace.add(value);
      buffer.start_event();
      return false;
    };
    try {
      std::istream stream(&buffer);
      std::ignore = Json::parse(stream, keeps);
    } catch (const Json::exception& error) {
      if (!buffer.ended()) reject("{}", error.what());
      sink.warn("it is cut short; its whole events are used");
    }
  });
  trace.count_into(sink);
}

}  // namespace strop::formats
