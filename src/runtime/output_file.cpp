#include "runtime/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <tuple>

#include "problem/fail.hpp"
#include "runtime/held_signals.hpp"

namespace strop::detail {
namespace {

namespace fs = std::filesystem;

/// Whether this names a file that the process has open, as /dev/fd/1 does.
bool names_descriptor(const fs::path& path) {
  std::error_code missing;
  return fs::equivalent(path.parent_path(), "/proc/self/fd", missing) && fs::exists(path, missing);
}

/// Where the symbolic links lead, even if nothing is there yet.
fs::path link_target(fs::path path) {
  constexpr int most_links = 40;
  std::error_code missing;
  for (int links = 0; links < most_links && fs::is_symlink(path, missing) && !names_descriptor(path); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

/// Such a file is written to, and never replaced.
bool is_stream(const fs::path& target) {
  std::error_code missing;
  return names_descriptor(target) || fs::is_other(target, missing);
}

bool is_same_place(const fs::path& one, const fs::path& other) {
  std::error_code missing;
  if (fs::equivalent(one, other, missing)) return true;
  const auto place = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(link_target(path)), missing);
  };
  return !place(one).empty() && place(one) == place(other);
}

void check_call(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

class OpenFile {
 public:
  explicit OpenFile(int descriptor) : descriptor_(descriptor) { check_call(descriptor >= 0); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void write(std::string_view bytes) const {
    constexpr std::size_t block = std::size_t{16} << 20U;  // Between two looks at the signals.
    while (!bytes.empty()) {
      if (HeldSignals::pending()) throw std::system_error(std::make_error_code(std::errc::interrupted));
      const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size(), block));
      check_call(count >= 0 || errno == EINTR);
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }

 private:
  int descriptor_;
};

fs::path checked_target(const fs::path& path, std::span<const KeptFile> kept) {
  if (path.empty()) reject("the name of an output file is empty");
  fs::path target = link_target(fs::absolute(path));
  if (is_stream(target)) return target;
  require_distinct(path, kept);
  if (is_database(target)) reject("{} is a database, and would be written over", path.string());
  if (fs::is_directory(target)) reject("{} is a folder", path.string());
  const auto may_write = [](const fs::path& file) { return faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS) == 0; };
  check_call((may_write(target) || errno == ENOENT) && may_write(target.parent_path()));
  return target;
}

void write_stream(const fs::path& target, const Contents& contents) {
  (void)std::fflush(stdout);  // It may be the same stream.
  // Opening a descriptor's file anew would start at its beginning.
  const OpenFile file(names_descriptor(target) ? dup(std::stoi(target.filename()))
                                               : open(target.c_str(), O_WRONLY | O_CLOEXEC));
  contents([&](std::string_view bytes) { file.write(bytes); });
}

void replace_file(const fs::path& target, const Contents& contents) {
  struct stat old {};
  const bool exists = stat(target.c_str(), &old) == 0;
  const fs::path draft = target.parent_path() / fmt::format(".strop-{:x}.new", std::random_device{}());
  const HeldSignals held;
  const OpenFile file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666));
  try {
    if (exists) {
      // Only root may give a file away, and some file systems have no modes.
      std::ignore = fchown(file.descriptor(), geteuid() == 0 ? old.st_uid : geteuid(), old.st_gid);
      std::ignore = fchmod(file.descriptor(), old.st_mode & ALLPERMS);
    }
    contents([&](std::string_view bytes) { file.write(bytes); });
    check_call(fsync(file.descriptor()) == 0);
    fs::rename(draft, target);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

bool is_database(const fs::path& path) {
  constexpr std::string_view magic("SQLite format 3\0", 16);
  if (std::error_code missing; !fs::is_regular_file(path, missing)) return false;
  std::string start(magic.size(), ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == magic;
}

void require_distinct(const fs::path& path, std::span<const KeptFile> kept) {
  for (const auto& [other, role] : kept) {
    if (!other.empty() && is_same_place(path, other))
      reject("{} is {}, and would be written over", path.string(), role);
  }
}

void require_writable(const fs::path& path, std::span<const KeptFile> kept) try {
  checked_target(path, kept);
} catch (const std::system_error& error) {
  reject("{} cannot be written: {}", path.string(), error.code().message());
}

void write_file(const fs::path& path, std::string_view bytes, std::span<const KeptFile> kept) {
  write_file_in_pieces(
      path, [bytes](const auto& write) { write(bytes); }, kept);
}

void write_file_in_pieces(const fs::path& path, const Contents& contents, std::span<const KeptFile> kept) try {
  const fs::path target = checked_target(path, kept);
  if (is_stream(target)) {
    write_stream(target, contents);
  } else {
    replace_file(target, contents);
  }
} catch (const std::system_error& error) {
  fail(ErrorCode::io_failed, "{}: {}", path.string(), error.code().message());
}

}  // namespace strop::detail
