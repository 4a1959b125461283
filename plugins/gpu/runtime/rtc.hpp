// A vendor's run-time compiler. NVRTC and hipRTC have one interface, under two prefixes.
#pragma once

#include "common/shared_library.hpp"
#include "gpu/runtime/sources.hpp"

namespace strop::gpu {

struct TranslationUnit {
  std::string source{};
  std::string path{};
  std::vector<SourceFile> headers{};
  std::vector<std::string> options{};
  std::vector<std::string> kernels{};  ///< Naming one gives its symbol, and instantiates it if it is a template.
};

struct Compiled {
  const char* failure = nullptr;  ///< Its kind, if there is no binary.
  std::string log{};
  std::string binary{};
  std::vector<std::string> symbols{};
};

class Rtc {
 public:
  /// `code` is the library's word for a binary.
  Rtc(const SharedLibrary& library, const std::string& prefix, const std::string& code);

  Compiled compile(const TranslationUnit& unit) const;

 private:
  struct Text {
    int (*size)(void* program, std::size_t* bytes);
    int (*read)(void* program, char* text);
  };

  void check(int result) const;
  std::string fetch(void* program, Text text) const;

  const char* (*describe_)(int result) = nullptr;
  int (*create_)(void** program, const char* source, const char* path, int headers, const char** texts,
                 const char** names) = nullptr;
  int (*destroy_)(void** program) = nullptr;
  int (*name_)(void* program, const char* kernel) = nullptr;
  int (*compile_)(void* program, int count, const char** options) = nullptr;
  int (*lower_)(void* program, const char* kernel, const char** symbol) = nullptr;
  Text log_{}, code_{};
};

}  // namespace strop::gpu
