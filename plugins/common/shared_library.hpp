#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "strop/error.hpp"

namespace strop {

/// A library that is opened at run time, so that a machine without it can still load the plug-in. It stays open.
class SharedLibrary {
 public:
  /// Opens the file that the environment variable names if it is set, else the first of `names` that loads.
  SharedLibrary(const char* variable, std::vector<std::string> names) {
    if (const char* chosen = std::getenv(variable); chosen != nullptr && *chosen != '\0') names = {chosen};
    std::string first_error;
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      if (first_error.empty()) first_error = dlerror();
    }
    throw Error(ErrorCode::unsupported, first_error + " (" + variable + " can give its path)");
  }

  template <class Function>
  Function* symbol(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) throw Error(ErrorCode::unsupported, std::string("the library is too old: ") + dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace strop

#define STROP_STRING(text) #text
#define STROP_EXPANDED_STRING(text) STROP_STRING(text)

/// Declares a member that holds `function` from the member `library`, under whichever versioned name the header maps
/// it to.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define STROP_IMPORT(function) \
  decltype(&::function) function = library.symbol<decltype(::function)>(STROP_EXPANDED_STRING(function))
// NOLINTEND(bugprone-macro-parentheses)
