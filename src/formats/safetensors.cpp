#include "formats/safetensors.hpp"

#include <cstring>
#include <numeric>

#include "formats/onnx/network.hpp"
#include "problem/fail.hpp"
#include "runtime/json.hpp"
#include "strop/names.hpp"

namespace strop::formats {
namespace {

constexpr std::uint64_t longest_header = 100'000'000;
constexpr std::size_t length_bytes = sizeof(std::uint64_t);

std::uint64_t header_length(std::string_view bytes) {
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), length_bytes);
  return length;
}

/// The names of the types are Strop's, in capitals.
std::string in_case(std::string_view name, int (*change)(int)) {
  std::string text;
  for (const unsigned char letter : name) text += static_cast<char>(change(letter));
  return text;
}

Dims sizes_in(const JsonNode& list) {
  Dims sizes;
  for (const JsonNode& item : list.items()) {
    if (!item.json().is_number_unsigned() || item.json().get<std::uint64_t>() >> 62U != 0) item.refuse("a size");
    sizes.push_back(item.json().get<std::int64_t>());
  }
  return sizes;
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > length_bytes && bytes[length_bytes] == '{' && header_length(bytes) <= longest_header;
}

Safetensors parse_safetensors(const SharedBytes& file) {
  const std::uint64_t length = header_length(file.view);
  if (length > file.view.size() - length_bytes) detail::reject("it is cut short, within its header");
  const std::string_view data = file.view.substr(length_bytes + length);
  const Json header = parse_json(file.view.substr(length_bytes, length));
  Safetensors read;
  for (const auto& [name, entry] : JsonNode(header, "").members()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.members()) read.metadata[key] = value.text();
      continue;
    }
    const std::optional<DType> dtype = parse_dtype(in_case(entry.required("dtype").text(), std::tolower));
    if (!dtype || size_of(*dtype) > 8) entry["dtype"].refuse("a type that Strop has");
    const Dims offsets = sizes_in(entry.required("data_offsets"));
    if (offsets.size() != 2 || offsets[0] > offsets[1]) entry["data_offsets"].refuse("a beginning and an end");
    if (offsets[1] > std::ssize(data))
      detail::reject("it is cut short: {} ends at byte {} of {}", name, offsets[1], data.size());
    const SharedBytes values = file.part(data.substr(offsets[0], offsets[1] - offsets[0]));
    read.tensors[name] = onnx::stored_array(*dtype, sizes_in(entry.required("shape")), values, name);
  }
  return read;
}

// The format allows no gaps. The tensors whose sizes keep the next one aligned go first, so most can be read in place.
detail::Contents safetensors_contents(const Safetensors& file,
                                      const std::function<DType(const detail::StoredArray&)>& dtype_of) {
  constexpr std::int64_t line = 64;
  struct Entry {
    std::string name;
    detail::StoredArray array;
    DType dtype;
    std::int64_t bytes;
  };
  std::vector<Entry> entries;
  entries.reserve(file.tensors.size());
  for (const auto& [name, array] : file.tensors)
    entries.push_back({name, array, dtype_of(array), element_count({f32, array.shape}) * size_of(dtype_of(array))});
  std::ranges::stable_sort(entries, std::greater(), [](const Entry& each) { return std::gcd(each.bytes, line); });

  nlohmann::json header{{"__metadata__", file.metadata}};
  for (std::int64_t offset = 0; const Entry& entry : entries) {
    header[entry.name] = {{"dtype", in_case(name_of(entry.dtype), std::toupper)},
                          {"shape", entry.array.shape},
                          {"data_offsets", {offset, offset + entry.bytes}}};
    offset += entry.bytes;
  }
  std::string text = header.dump();
  text.append(line - (length_bytes + text.size()) % line, ' ');
  return [text, entries](const std::function<void(std::string_view)>& write) {
    const std::uint64_t length = text.size();
    write({reinterpret_cast<const char*>(&length), length_bytes});
    write(text);
    for (const Entry& entry : entries) {
      read_as(entry.array, entry.dtype, [&](std::span<const std::byte> piece) {
        write({reinterpret_cast<const char*>(piece.data()), piece.size()});
      });
    }
  };
}

}  // namespace strop::formats
