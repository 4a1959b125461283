// What a tuner and its worker say to each other. Both run the same libstrop, so the encoding needs no version.
#pragma once

#include <boost/pfr/core.hpp>
#include <cstring>

#include "problem/fail.hpp"
#include "strop/context.hpp"
#include "tune/experiment.hpp"

namespace strop::detail {

/// The worker's end of the socket.
inline constexpr int worker_socket = 3;

/// Each request is answered by `done` or `failed`, before which any number of `log` and `pulse` may come.
enum class Topic : std::uint8_t {
  start,    ///< WorkerSettings
  begin,    ///< Experiment
  set_up,   ///< Seconds; makes the workbench.
  build,    ///< Trials, seconds
  measure,  ///< Trial, the best time, seconds; gives a Measurement.
  compare,  ///< Trials, Measurements, seconds; gives Measurements, or none.
  end,      ///< Frees the experiment's memory.
  done,
  failed,  ///< ErrorCode, text
  log,     ///< LogLevel, text
  pulse,
};

struct WorkerSettings {
  std::string platform{};
  int ordinal = 0;
  std::string cache_directory{};
  std::vector<std::string> plugin_path{};
  bool read_only = false;
  bool never_compile = false;
  LogLevel log_level = LogLevel::warning;
  double timeout_seconds = 0;
};

/// A topic and values, which are read in the order in which they were written.
class Message {
 public:
  template <class... Values>
  explicit Message(Topic topic, const Values&... values) {
    put(topic);
    (put(values), ...);
  }

  explicit Message(std::string bytes) : bytes_(std::move(bytes)) {}

  const std::string& bytes() const { return bytes_; }

  template <class Value>
  Value take() {
    Value value{};
    get(value);
    return value;
  }

 private:
  template <class Value>
  void put(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { requires std::is_scalar_v<typename Value::value_type>; }) {
      put(value.size());
      bytes_.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else if constexpr (requires { value.second; }) {
      put(value.first), put(value.second);
    } else {
      boost::pfr::for_each_field(value, [this](const auto& field) { this->put(field); });
    }
  }

  template <class Value>
  void get(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      read(&value, sizeof value);
    } else if constexpr (requires { value.size(); }) {
      const auto size = take<std::size_t>();
      require(size);
      value.resize(size);
      if constexpr (std::is_scalar_v<typename Value::value_type>) {
        read(value.data(), size * sizeof value[0]);
      } else {
        for (auto& item : value) get(item);
      }
    } else if constexpr (requires { value.second; }) {
      get(value.first), get(value.second);
    } else {
      boost::pfr::for_each_field(value, [this](auto& field) { this->get(field); });
    }
  }

  void require(std::size_t count) const {
    if (count > bytes_.size() - read_) fail(ErrorCode::internal, "a message of the tuning worker is cut short");
  }

  void read(void* destination, std::size_t count) {
    require(count);
    if (count != 0) std::memcpy(destination, &bytes_[read_], count);
    read_ += count;
  }

  std::string bytes_;
  std::size_t read_ = 0;
};

}  // namespace strop::detail
