#include "formats/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>

#include "formats/cells.hpp"
#include "problem/fail.hpp"
#include "runtime/text_file.hpp"
#include "strop/plugin/element.hpp"

namespace strop::formats {
namespace {

using detail::reject;

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t largest_file = std::size_t{16} << 30U;

static_assert(std::endian::native == std::endian::little);

/// Calls `visit(position, offset)` for each element in row-major order.
template <class Visit>
void walk(const Tensor& given, Visit visit) {
  const Tensor tensor = given.strides.empty() ? row_major(given.dtype, given.shape) : given;
  Dims index(tensor.shape.size());
  std::int64_t offset = -footprint(tensor).begin / size_of(tensor.dtype);
  for (std::int64_t position = 0, count = element_count(tensor); position < count; ++position) {
    visit(position, offset);
    for (std::size_t dim = index.size(); dim-- > 0;) {
      offset += tensor.strides[dim];
      if (++index[dim] < tensor.shape[dim]) break;
      offset -= tensor.strides[dim] * std::exchange(index[dim], 0);
    }
  }
}

Tensor as_stored(DType dtype, const Dims& shape, bool fortran) {
  if (!fortran) return row_major(dtype, shape);
  const Dims strides = row_major(dtype, Dims(shape.rbegin(), shape.rend())).strides;
  return {dtype, shape, Dims(strides.rbegin(), strides.rend())};
}

/// The text between the first `open` after a key and the next `close`.
std::string_view field(std::string_view header, std::string_view key, std::string_view open, std::string_view close) {
  const std::size_t begin = header.find_first_of(open, header.find(':', header.find(key)));
  const std::size_t end = begin == std::string_view::npos ? begin : header.find_first_of(close, begin + 1);
  if (end == std::string_view::npos) reject("its header lacks '{}'", key);
  return header.substr(begin + 1, end - begin - 1);
}

Dims parse_shape(std::string_view text) {
  Dims shape;
  for (std::string_view rest = trimmed(text); !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    const std::string_view digits = trimmed(item);
    std::int64_t size = -1;
    if (std::from_chars(digits.begin(), digits.end(), size).ptr != digits.end() || size < 0) {
      reject("its shape ({}) is not a list of sizes", text);
    }
    shape.push_back(size);
    rest = trimmed(rest.substr(std::min(rest.size(), item.size() + 1)));
  }
  return shape;
}

template <class Stored>
double decode(const char* bytes) {
  Stored value{};
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<double>(value);
}

struct Element {
  std::string_view code;
  double (*decode)(const char*);
};

constexpr auto elements = std::to_array<Element>({{"f2", decode<_Float16>},
                                                  {"f4", decode<float>},
                                                  {"f8", decode<double>},
                                                  {"i1", decode<std::int8_t>},
                                                  {"i2", decode<std::int16_t>},
                                                  {"i4", decode<std::int32_t>},
                                                  {"i8", decode<std::int64_t>},
                                                  {"u1", decode<std::uint8_t>},
                                                  {"u2", decode<std::uint16_t>},
                                                  {"u4", decode<std::uint32_t>},
                                                  {"u8", decode<std::uint64_t>}});

template <class Real>
BasicArray<Real> parse_as(std::string_view bytes) {
  if (!bytes.starts_with(magic) || bytes.size() < 12) reject("it is not a .npy file");
  const std::size_t length_bytes = bytes[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  if (length > bytes.size()) reject("its header is cut short");
  const std::string_view header = bytes.substr(0, length);
  const std::string_view data = bytes.substr(length);

  const std::string_view type = field(header, "descr", "'\"", "'\"");
  const auto* element = std::ranges::find(elements, type.substr(type.empty() ? 0 : 1), &Element::code);
  if (element == elements.end()) reject("its type is '{}', but must be a floating-point or integer type", type);
  const std::size_t size = element->code[1] - '0';

  BasicArray<Real> array{parse_shape(field(header, "shape", "(", ")")), {}};
  const Tensor stored = as_stored(f32, array.shape, trimmed(field(header, "fortran_order", ":", ",}")) == "True");
  const auto count = static_cast<std::size_t>(element_count(stored));
  if (data.size() % size != 0 || data.size() / size != count) {
    reject("it has {} bytes of data, but its shape {} has {} elements of {} bytes", data.size(), array.shape, count,
           size);
  }
  array.values.resize(count);
  walk(stored, [&](std::int64_t position, std::int64_t offset) {
    std::array<char, 8> value{};
    data.copy(value.data(), size, offset * size);
    if (type[0] == '>') std::reverse(value.data(), value.data() + size);
    array.values[position] = static_cast<Real>(element->decode(value.data()));
  });
  return array;
}

template <class Real>
BasicArray<Real> read_as(const std::filesystem::path& path) {
  const std::string bytes = detail::read_file(path, largest_file);
  try {
    return parse_as<Real>(bytes);
  } catch (const Error& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

}  // namespace

Array parse_npy(std::string_view bytes) { return parse_as<float>(bytes); }

Array read_npy(const std::filesystem::path& path) { return read_as<float>(path); }

std::vector<double> read_npy_exactly(const std::filesystem::path& path) { return read_as<double>(path).values; }

void write_npy(const std::filesystem::path& path, const Array& array, DType dtype, NpyOrder order) {
  const Tensor stored = as_stored(dtype == f16 ? f16 : f32, array.shape, order.fortran);
  const int size = size_of(stored.dtype);
  std::string header =
      fmt::format("{{'descr': '{}f{}', 'fortran_order': {}, 'shape': ({}{}), }}", order.big_endian ? '>' : '<', size,
                  order.fortran ? "True" : "False", fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');  // The data starts on 64 bytes.
  std::vector<std::byte> data = scatter(stored, array.values);
  for (auto at = data.begin(); order.big_endian && at != data.end(); at += size) std::reverse(at, at + size);
  std::ofstream file(path, std::ios::binary);
  file << magic << '\1' << '\0' << static_cast<char>(header.size() % 256) << static_cast<char>(header.size() / 256)
       << header;
  file.write(reinterpret_cast<const char*>(data.data()), std::ssize(data)).flush();
  if (!file) detail::fail(ErrorCode::io_failed, "{}: {}", path.string(), std::strerror(errno));
}

std::vector<std::byte> scatter(const Tensor& tensor, const std::vector<float>& values) {
  std::vector<std::byte> bytes(footprint(tensor).bytes(), std::byte{0xff});
  walk(tensor, [&](std::int64_t position, std::int64_t offset) {
    plugin::store_element(tensor.dtype, bytes.data(), offset, values.at(position));
  });
  return bytes;
}

Array gather(const Tensor& tensor, const std::vector<std::byte>& bytes) {
  Array array{tensor.shape, std::vector<float>(element_count(tensor))};
  walk(tensor, [&](std::int64_t position, std::int64_t offset) {
    array.values[position] = plugin::load_element(tensor.dtype, bytes.data(), offset);
  });
  return array;
}

}  // namespace strop::formats
