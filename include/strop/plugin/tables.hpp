// Presents C++ kernels, families and platforms as the C ABI's tables of functions.
#pragma once

#include <list>
#include <mutex>

#include "strop/plugin/abi.hpp"
#include "strop/plugin/family.hpp"
#include "strop/plugin/platform.hpp"

namespace strop::plugin::tables {

inline void write(const strop_sink* sink, std::string_view item) { sink->write(sink->self, item.data(), item.size()); }

/// Owns itself until `destroy`.
struct KernelTable {
  std::unique_ptr<Kernel> kernel;
  std::string prepared_form = kernel->prepared_form();
  strop_kernel table{
      .size = sizeof(strop_kernel),
      .self = this,
      .workspace_bytes = kernel->workspace_bytes(),
      .prepared_bytes = kernel->prepared_bytes(),
      .prepare = [](void* self, const strop_arguments* arguments,
                    strop_error* error) { return guarded(error, [&] { of(self).prepare(*arguments); }); },
      .run = [](void* self, const strop_arguments* arguments,
                strop_error* error) { return guarded(error, [&] { of(self).run(*arguments); }); },
      .destroy = [](void* self) { delete static_cast<KernelTable*>(self); },
      .prepared_form = prepared_form.c_str(),
  };

  static const Kernel& of(void* self) { return *static_cast<KernelTable*>(self)->kernel; }
};

class FamilyTable {
 public:
  explicit FamilyTable(std::unique_ptr<Family> family) : family_(std::move(family)) {
    const Description about = family_->description();
    table_ = {sizeof(strop_family),
              family_.get(),
              about.name,
              about.summary,
              about.platform,
              about.operations,
              about.architectures,
              about.priority,
              about.flags,
              version,
              supports,
              list<&Family::space>,
              estimate,
              compile,
              load,
              about.understands,
              binary_key,
              list<&Family::untuned_space>};
  }

  const strop_family* table() const { return &table_; }

 private:
  static const Family& of(void* self) { return *static_cast<Family*>(self); }

  static strop_status version(void* self, const strop_sink* sink, strop_error* error) {
    return guarded(error, [&] { write(sink, of(self).version()); });
  }

  static strop_status supports(void* self, const strop_target* target, const strop_problem* problem,
                               strop_error* error) {
    return guarded(error, [&] {
      const std::string reason = of(self).refusal(from_abi(*target), Problem(*problem));
      if (!reason.empty()) throw Error(ErrorCode::unsupported, reason);
    });
  }

  template <auto space>
  static strop_status list(void* self, const strop_target* target, const strop_problem* problem, const strop_sink* sink,
                           strop_error* error) {
    return guarded(error, [&] {
      for (const Config& config : (of(self).*space)(from_abi(*target), Problem(*problem)))
        write(sink, config.to_string());
    });
  }

  static strop_status estimate(void* self, const strop_target* target, const strop_problem* problem, const char* config,
                               strop_estimate* result, strop_error* error) {
    return guarded(error, [&] {
      to_abi(of(self).estimate(from_abi(*target), Problem(*problem), Config::parse(config)), *result);
    });
  }

  static strop_status compile(void* self, const strop_target* target, const strop_problem* problem, const char* config,
                              const strop_sink* sink, strop_error* error) {
    return guarded(error,
                   [&] { write(sink, of(self).compile(from_abi(*target), Problem(*problem), Config::parse(config))); });
  }

  static strop_status binary_key(void* self, const strop_target* target, const strop_problem* problem,
                                 const char* config, const strop_sink* sink, strop_error* error) {
    return guarded(
        error, [&] { write(sink, of(self).binary_key(from_abi(*target), Problem(*problem), Config::parse(config))); });
  }

  static strop_status load(void* self, const strop_target* target, const strop_problem* problem, const char* config,
                           const void* binary, std::size_t bytes, const strop_kernel** result, strop_error* error) {
    return guarded(error, [&] {
      const std::string_view code(static_cast<const char*>(binary), bytes);
      auto kernel = of(self).load(from_abi(*target), Problem(*problem), Config::parse(config), code);
      *result = &(new KernelTable{std::move(kernel)})->table;
    });
  }

  std::unique_ptr<Family> family_;
  strop_family table_{};
};

class PlatformTable {
 public:
  explicit PlatformTable(std::shared_ptr<Platform> platform) : platform_(std::move(platform)) {}

  const strop_platform* table() const { return &table_; }

 private:
  struct Described {
    Target target;
    strop_target raw{};
  };

  static Platform& of(void* self) { return *static_cast<PlatformTable*>(self)->platform_; }

  const strop_target* describe(int ordinal, const char* architecture) {
    Target target = ordinal < 0 ? platform_->describe_architecture(architecture) : platform_->describe_device(ordinal);
    const std::scoped_lock lock(mutex_);
    Described& kept = targets_.emplace_back(Described{std::move(target)});
    kept.raw = to_abi(kept.target);
    return &kept.raw;
  }

  std::shared_ptr<Platform> platform_;
  std::mutex mutex_;
  std::list<Described> targets_;
  strop_platform table_{
      .size = sizeof(strop_platform),
      .self = this,
      .name = platform_->name(),
      .count = [](void* self, std::int32_t* devices,
                  strop_error* error) { return guarded(error, [&] { *devices = of(self).count(); }); },
      .describe =
          [](void* self, std::int32_t ordinal, const char* name, const strop_target** target, strop_error* error) {
            return guarded(error, [&] { *target = static_cast<PlatformTable*>(self)->describe(ordinal, name); });
          },
      .enter = [](void* self, std::int32_t ordinal, void** token,
                  strop_error* error) { return guarded(error, [&] { *token = of(self).enter(ordinal); }); },
      .leave = [](void* self, void* token) { of(self).leave(token); },
      .allocate = [](void* self, std::size_t bytes, void** memory,
                     strop_error* error) { return guarded(error, [&] { *memory = of(self).allocate(bytes); }); },
      .release = [](void* self, void* memory) { of(self).release(memory); },
      .create_stream = [](void* self, void** stream,
                          strop_error* error) { return guarded(error, [&] { *stream = of(self).create_stream(); }); },
      .destroy_stream = [](void* self, void* stream) { of(self).destroy_stream(stream); },
      .copy = [](void* self, void* to, const void* from, std::size_t bytes, void* stream,
                 strop_error* error) { return guarded(error, [&] { of(self).copy(to, from, bytes, stream); }); },
      .fill = [](void* self, void* to, std::uint8_t byte, std::size_t bytes, void* stream,
                 strop_error* error) { return guarded(error, [&] { of(self).fill(to, byte, bytes, stream); }); },
      .synchronize = [](void* self, void* stream,
                        strop_error* error) { return guarded(error, [&] { of(self).synchronize(stream); }); },
      .is_capturing = [](void* self, void* stream) -> std::int32_t { return of(self).is_capturing(stream) ? 1 : 0; },
      .record =
          [](void* self, strop_enqueue enqueue, void* user, void* stream, void** recording, strop_error* error) {
            return guarded(
                error, [&] { *recording = of(self).record([=] { call(enqueue, user, stream); }, stream).release(); });
          },
      .replay =
          [](void* /*self*/, void* recording, double* us, strop_error* error) {
            return guarded(error, [&] { *us = static_cast<Recording*>(recording)->replay(); });
          },
      .discard = [](void* /*self*/, void* recording) { delete static_cast<Recording*>(recording); },
      .compare =
          [](void* self, const strop_comparison* comparison, void* stream, std::int64_t* first, strop_error* error) {
            return guarded(error, [&] { *first = of(self).compare(*comparison, stream); });
          },
      .bundle =
          [](void* self, strop_enqueue enqueue, void* user, void** bundle, strop_error* error) {
            return guarded(error, [&] { *bundle = of(self).bundle([=] { call(enqueue, user, nullptr); }).release(); });
          },
      .launch_bundle =
          [](void* /*self*/, void* bundle, void* stream, strop_error* error) {
            return guarded(error, [&] { static_cast<Bundle*>(bundle)->launch(stream); });
          },
      .discard_bundle = [](void* /*self*/, void* bundle) { delete static_cast<Bundle*>(bundle); },
  };
};

}  // namespace strop::plugin::tables
