#include "formats/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "problem/fail.hpp"

namespace strop::formats {

SharedBytes SharedBytes::of(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return {*owner, owner};
}

SharedBytes SharedBytes::map(const std::filesystem::path& file) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error))
    detail::reject("it cannot be opened: {}", error ? error.message() : "it is no regular file");
  const std::size_t size = std::filesystem::file_size(file, error);
  if (size == 0) return {};
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* const start = descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  error.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED) detail::reject("it cannot be opened: {}", error.message());
  return {{static_cast<const char*>(start), size}, {start, [size](void* own) { munmap(own, size); }}, true};
}

}  // namespace strop::formats
