#include "formats/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "formats/cells.hpp"
#include "problem/fail.hpp"
#include "runtime/output_file.hpp"
#include "runtime/text_file.hpp"
#include "strop/names.hpp"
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

/// It holds every value of 64 bits exactly.
using Wide = long double;

template <class Stored>
Wide decode(const std::byte* bytes) {
  Stored value{};
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<Wide>(value);
}

/// Whether the type holds the value.
template <class Stored>
bool encode(Wide value, std::byte* bytes) {
  constexpr bool real = std::is_same_v<Stored, double>;
  if constexpr (!real) {
    constexpr bool has_sign = std::is_signed_v<Stored> || std::is_same_v<Stored, __int128_t>;
    const Wide limit = std::ldexp(Wide{1}, 8 * sizeof(Stored) - (has_sign ? 1 : 0));
    if (std::isnan(value) || value >= limit || value < (has_sign ? -limit : 0)) return false;
  }
  const auto stored = static_cast<Stored>(value);
  std::memcpy(bytes, &stored, sizeof stored);
  return static_cast<Wide>(stored) == value || std::isnan(value);
}

template <DType dtype>
bool encode_rounded(Wide value, std::byte* bytes) {
  plugin::store_element(dtype, bytes, 0, static_cast<float>(value));
  return true;
}

struct Element {
  DType dtype;
  std::string_view code;
  Wide (*decode)(const std::byte*);  ///< Null if no file's values are converted from it.
  bool (*encode)(Wide, std::byte*);
};

template <class Stored>
constexpr Element plain_element(DType dtype, std::string_view code) {
  return {dtype, code, decode<Stored>, encode<Stored>};
}

constexpr auto elements = std::to_array<Element>({{f16, "f2", decode<plugin::Half>, encode_rounded<f16>},
                                                  {f32, "f4", decode<float>, encode_rounded<f32>},
                                                  {bf16, "f4", nullptr, encode_rounded<bf16>},
                                                  {DType::e4m3, "f4", nullptr, encode_rounded<DType::e4m3>},
                                                  {DType::e5m2, "f4", nullptr, encode_rounded<DType::e5m2>},
                                                  plain_element<double>(DType::f64, "f8"),
                                                  plain_element<std::int8_t>(DType::i8, "i1"),
                                                  plain_element<std::int16_t>(DType::i16, "i2"),
                                                  plain_element<std::int32_t>(DType::i32, "i4"),
                                                  plain_element<std::int64_t>(DType::i64, "i8"),
                                                  plain_element<std::uint8_t>(DType::u8, "u1"),
                                                  plain_element<std::uint16_t>(DType::u16, "u2"),
                                                  plain_element<std::uint32_t>(DType::u32, "u4"),
                                                  plain_element<std::uint64_t>(DType::u64, "u8"),
                                                  {DType::boolean, "b1", decode<std::uint8_t>, encode<bool>},
                                                  {DType::i128, "V16", nullptr, encode<__int128_t>},
                                                  {DType::u128, "V16", nullptr, encode<__uint128_t>}});

const Element& element_of(DType dtype) { return *std::ranges::find(elements, dtype, &Element::dtype); }

void swap_bytes(std::vector<std::byte>& bytes, int size) {
  for (auto at = bytes.begin(); at != bytes.end(); at += size) std::reverse(at, at + size);
}

/// In the file's own type. Only `with_wide` may that be of 16 bytes.
RawArray parse_raw(std::string_view bytes, bool with_wide) {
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
  if (element == elements.end() || (element->decode == nullptr && !with_wide)) {
    reject("its type is '{}', but must be a floating-point, integer or boolean type", type);
  }
  const int size = size_of(element->dtype);

  RawArray array{element->dtype, parse_shape(field(header, "shape", "(", ")")), {}};
  const Tensor stored = as_stored(f32, array.shape, trimmed(field(header, "fortran_order", ":", ",}")) == "True");
  const auto count = static_cast<std::size_t>(element_count(stored));
  if (data.size() % size != 0 || data.size() / size != count) {
    reject("it has {} bytes of data, but its shape {} has {} elements of {} bytes", data.size(), array.shape, count,
           size);
  }
  array.bytes.resize(data.size());
  walk(stored, [&](std::int64_t position, std::int64_t offset) {
    std::memcpy(&array.bytes[position * size], &data[offset * size], size);
  });
  if (type[0] == '>') swap_bytes(array.bytes, size);
  return array;
}

template <class Real>
BasicArray<Real> parse_as(std::string_view bytes) {
  const RawArray raw = parse_raw(bytes, false);
  const Element& element = element_of(raw.dtype);
  const int size = size_of(raw.dtype);
  BasicArray<Real> array{raw.shape, std::vector<Real>(raw.bytes.size() / size)};
  for (std::size_t at = 0; at < array.values.size(); ++at) {
    array.values[at] = static_cast<Real>(element.decode(&raw.bytes[at * size]));
  }
  return array;
}

RawArray converted(RawArray from, DType dtype) {
  if (from.dtype == dtype || size_of(from.dtype) == 16) return {dtype, std::move(from.shape), std::move(from.bytes)};
  const Element& source = element_of(from.dtype);
  const Element& destination = element_of(dtype);
  const std::size_t count = from.bytes.size() / size_of(from.dtype);
  RawArray array{dtype, from.shape, std::vector<std::byte>(count * size_of(dtype))};
  for (std::size_t at = 0; at < count; ++at) {
    const Wide value = source.decode(&from.bytes[at * size_of(from.dtype)]);
    if (!destination.encode(value, &array.bytes[at * size_of(dtype)])) {
      reject("its element {} is {}, which is not a value of type {}", at, value, name_of(dtype));
    }
  }
  return array;
}

template <class Parse>
auto read_with(const std::filesystem::path& path, Parse parse) {
  const std::string bytes = detail::read_file(path, largest_file);
  try {
    return parse(bytes);
  } catch (const Error& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

/// `array` has a type that NumPy has, or one of 16 bytes.
void write_raw(const std::filesystem::path& path, const RawArray& array, NpyOrder order) {
  const int size = size_of(array.dtype);
  const char byte_order = size == 1 || size == 16 ? '|' : order.big_endian ? '>' : '<';
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': {}, 'shape': ({}{}), }}", byte_order,
                                   element_of(array.dtype).code, order.fortran ? "True" : "False",
                                   fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');  // The data starts on 64 bytes.
  std::vector<std::byte> data = scatter_raw(as_stored(array.dtype, array.shape, order.fortran), array);
  if (byte_order == '>') swap_bytes(data, size);
  std::string bytes(magic);
  bytes += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes.append(header).append(reinterpret_cast<const char*>(data.data()), data.size());
  detail::write_file(path, bytes);
}

}  // namespace

Array parse_npy(std::string_view bytes) { return parse_as<float>(bytes); }

Array read_npy(const std::filesystem::path& path) { return read_with(path, parse_as<float>); }

std::vector<long double> read_npy_exactly(const std::filesystem::path& path) {
  return read_with(path, parse_as<Wide>).values;
}

RawArray read_npy(const std::filesystem::path& path, DType dtype) {
  return read_with(
      path, [dtype](std::string_view bytes) { return converted(parse_raw(bytes, size_of(dtype) == 16), dtype); });
}

void write_npy(const std::filesystem::path& path, const Array& array, DType dtype, NpyOrder order) {
  const Tensor packed = row_major(dtype == f16 ? f16 : f32, array.shape);
  write_raw(path, {packed.dtype, array.shape, scatter(packed, array.values)}, order);
}

void write_npy(const std::filesystem::path& path, const RawArray& array, NpyOrder order) {
  if (array.dtype == bf16) return write_npy(path, gather(row_major(bf16, array.shape), array.bytes), bf16, order);
  write_raw(path, array, order);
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

std::vector<std::byte> scatter_raw(const Tensor& tensor, const RawArray& array) {
  const int size = size_of(tensor.dtype);
  std::vector<std::byte> bytes(footprint(tensor).bytes(), std::byte{0xff});
  walk(tensor, [&](std::int64_t position, std::int64_t offset) {
    std::memcpy(&bytes[offset * size], &array.bytes.at(position * size), size);
  });
  return bytes;
}

RawArray gather_raw(const Tensor& tensor, const std::vector<std::byte>& bytes) {
  const int size = size_of(tensor.dtype);
  RawArray array{tensor.dtype, tensor.shape, std::vector<std::byte>(element_count(tensor) * size)};
  walk(tensor, [&](std::int64_t position, std::int64_t offset) {
    std::memcpy(&array.bytes[position * size], &bytes[offset * size], size);
  });
  return array;
}

}  // namespace strop::formats
