#include "gpu/runtime/rtc.hpp"

#include <algorithm>
#include <functional>
#include <memory>

namespace strop::gpu {
namespace {

template <class Item, class Part>
std::vector<const char*> strings_of(const std::vector<Item>& items, Part part) {
  std::vector<const char*> strings(items.size());
  std::ranges::transform(items, strings.begin(), part);
  return strings;
}

}  // namespace

Rtc::Rtc(const SharedLibrary& library, const std::string& prefix, const std::string& code) {
  const auto find = [&]<class Function>(Function*& function, const std::string& name) {
    function = library.symbol<Function>((prefix + name).c_str());
  };
  find(describe_, "GetErrorString");
  find(create_, "CreateProgram");
  find(destroy_, "DestroyProgram");
  find(name_, "AddNameExpression");
  find(compile_, "CompileProgram");
  find(lower_, "GetLoweredName");
  find(log_.size, "GetProgramLogSize");
  find(log_.read, "GetProgramLog");
  find(code_.size, "Get" + code + "Size");
  find(code_.read, "Get" + code);
}

void Rtc::check(int result) const {
  if (result != 0) throw Error(ErrorCode::compile_failed, describe_(result));
}

std::string Rtc::fetch(void* program, Text text) const {
  std::size_t bytes = 0;
  check(text.size(program, &bytes));
  std::string result(bytes, '\0');
  check(text.read(program, result.data()));
  return result;
}

Compiled Rtc::compile(const TranslationUnit& unit) const {
  void* program = nullptr;
  check(create_(&program, unit.source.c_str(), unit.path.c_str(), static_cast<int>(unit.headers.size()),
                strings_of(unit.headers, &SourceFile::text).data(),
                strings_of(unit.headers, &SourceFile::name).data()));
  const std::unique_ptr<void*, decltype(destroy_)> owner(&program, destroy_);
  for (const std::string& kernel : unit.kernels) check(name_(program, kernel.c_str()));
  const int result =
      compile_(program, static_cast<int>(unit.options.size()), strings_of(unit.options, &std::string::c_str).data());

  Compiled compiled{.failure = result != 0 ? describe_(result) : nullptr, .log = fetch(program, log_)};
  compiled.log.erase(compiled.log.find_last_not_of(std::string_view("\n\0", 2)) + 1);
  if (result != 0) return compiled;
  compiled.binary = fetch(program, code_);
  for (const std::string& kernel : unit.kernels) {
    const char* symbol = nullptr;
    check(lower_(program, kernel.c_str(), &symbol));
    compiled.symbols.emplace_back(symbol);
  }
  return compiled;
}

}  // namespace strop::gpu
