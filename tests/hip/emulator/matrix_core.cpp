// MFMA and WMMA. Which lane holds what comes from layouts/, where each file is what Triton 3.9 prints for A, B and the
// sums in turn, with a line for each element of a lane and a (row, column) for each lane:
//
//   sums = gl.amd.AMDMFMALayout(version, instr_shape, transposed=False, ...)    # Or AMDWMMALayout.
//   gl.DotOperandLayout(0, sums, elements).format_hardware_view([16, depth])    # And 1, with [depth, 16].
//   sums.format_hardware_view([16, 16])
#include "hip/emulator/matrix_core.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

#include "emulator/rtc.hpp"
#include "strop/plugin/element.hpp"

namespace strop::emulator {
namespace {

struct Cell {
  int row, column;
};

/// By element, and then by lane.
using Table = std::vector<std::vector<Cell>>;
using Layout = std::array<Table, 3>;

Layout read_layout(const std::string& name) {
  const std::string path = "layouts/" + name + ".txt";
  std::istringstream lines(std::ranges::find(embedded_files(), path, &SourceFile::name)->text);
  Layout layout;
  int table = -1;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("Warp")) ++table;
    if (!line.starts_with('(')) continue;
    std::erase_if(line, [](char letter) { return letter == '(' || letter == ')'; });
    std::ranges::replace(line, ',', ' ');
    std::vector<Cell>& lanes = layout.at(table).emplace_back();
    std::istringstream numbers(line);
    for (Cell cell{}; numbers >> cell.row >> cell.column;) lanes.push_back(cell);
  }
  return layout;
}

const Layout& layout_named(const char* name) {
  static std::map<std::string, Layout, std::less<>> known;
  const auto found = known.find(std::string_view(name));
  return found != known.end() ? found->second : known[name] = read_layout(name);
}

using Matrix = std::array<std::array<float, 32>, 32>;

/// A value that two lanes hold must be the same in both.
Matrix gather(const Table& table, DType type, const Message* lanes, unsigned offset) {
  Matrix matrix{};
  std::array<std::uint32_t, 32> seen{};
  for (std::size_t element = 0; element < table.size(); ++element) {
    for (std::size_t lane = 0; lane < table[element].size(); ++lane) {
      const auto [row, column] = table[element][lane];
      const float value = plugin::load_element(type, lanes[lane].bytes + offset, static_cast<std::int64_t>(element));
      const bool again = (seen[row] >> column & 1U) != 0;
      if (again && std::bit_cast<int>(matrix[row][column]) != std::bit_cast<int>(value))
        fault("a factor whose copies differ");
      matrix[row][column] = value;
      seen[row] |= 1U << column;
    }
  }
  return matrix;
}

}  // namespace

void multiply(const char* layout, Input input, const void* a, const void* b, unsigned bytes, float* sums) {
  const auto& [a_table, b_table, sums_table] = layout_named(layout);
  const DType type = std::array{f16, bf16, f32}[static_cast<int>(input)];
  if (a_table.size() * size_of(type) != bytes || a_table[0].size() != position.wave_size)
    fault("an instruction that this GPU lacks");
  Message own{};
  std::memcpy(own.bytes, a, bytes);
  std::memcpy(own.bytes + bytes, b, bytes);
  const Message* lanes = exchange(&own, 2 * bytes, position.wave_size);

  // The first lane to go on does the work of all.
  static std::map<unsigned, std::pair<unsigned, Matrix>> products;
  auto& [taken, product] = products[position.thread.x / position.wave_size];
  if (taken++ % position.wave_size == 0) {
    const Matrix first = gather(a_table, type, lanes, 0);
    const Matrix second = gather(b_table, type, lanes, bytes);
    product = {};
    for (int i = 0; i < 16 * 32 * 16; ++i)
      product[i / 512][i % 16] += first[i / 512][i / 16 % 32] * second[i / 16 % 32][i % 16];
  }
  for (const std::vector<Cell>& element : sums_table) {
    const auto [row, column] = element[position.thread.x % position.wave_size];
    *sums++ += product[row][column];
  }
}

}  // namespace strop::emulator
