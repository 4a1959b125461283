#include "formats/npy.hpp"

#include "support/dice.hpp"
#include "support/environment.hpp"
#include "support/errors.hpp"

namespace strop::formats {
namespace {

using namespace std::string_literals;
using Values = std::vector<float>;

std::string npy(const std::string& type, const std::string& shape, const std::string& data, bool fortran = false) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': " + (fortran ? "True" : "False") + ", 'shape': (" + shape + "), }\n";
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(Npy, ReadsEachTypeInEitherByteOrder) {
  EXPECT_EQ(parse_npy(npy("<f4", "1,", "\0\0\xc0\x3f"s)).values, Values{1.5});
  EXPECT_EQ(parse_npy(npy(">f4", "", "\x3f\xc0\0\0"s)).values, Values{1.5});
  EXPECT_EQ(parse_npy(npy("<f2", "1,", "\0\xbe"s)).values, Values{-1.5});
  EXPECT_EQ(parse_npy(npy("<f8", "1,", "\0\0\0\0\0\0\xf8\x3f"s)).values, Values{1.5});
  EXPECT_EQ(parse_npy(npy("|i1", "2,", "\xff\2")).values, (Values{-1, 2}));
  EXPECT_EQ(parse_npy(npy(">u2", "1,", "\xff\2")).values, Values{65'282});
  EXPECT_EQ(parse_npy(npy("<f4", "0, 3", "")).shape, (Dims{0, 3}));
}

TEST(Npy, ReadsFortranOrderAndVersionTwo) {
  std::string bytes = npy("|u1", "2, 3", "\1\2\3\4\5\6", true);
  EXPECT_EQ(parse_npy(bytes).values, (Values{1, 3, 5, 2, 4, 6}));
  bytes[6] = 2;
  EXPECT_EQ(parse_npy(bytes.insert(10, 2, '\0')).values, (Values{1, 3, 5, 2, 4, 6}));
}

TEST(Npy, NamesWhatIsWrong) {
  EXPECT_ERROR(parse_npy("PK\3\4 an archive of arrays"), invalid_argument, "not a .npy file");
  EXPECT_ERROR(parse_npy(npy("<f4", "1,", "").substr(0, 30)), invalid_argument, "header is cut short");
  EXPECT_ERROR(parse_npy(npy("<f4", "2,", "1234")), invalid_argument, "4 bytes of data", "2 elements");
  EXPECT_ERROR(parse_npy(npy("|O", "1,", "pickled")), invalid_argument, "its type is '|O'");
  EXPECT_ERROR(parse_npy(npy("<f4", "-1,", "")), invalid_argument, "(-1,) is not a list of sizes");
  EXPECT_ERROR(parse_npy(npy("<f4", "4294967296, 4294967296", "")), invalid_argument, "64 bits");
  const test::TemporaryDirectory folder;
  EXPECT_ERROR(read_npy(folder.write("x.npy", "")), invalid_argument, "x.npy: it is not");
  EXPECT_ERROR(write_npy(folder / "absent/y.npy", {{1}, {1}}, f32), io_failed, "y.npy: No such file");
}

TEST(Npy, WritesWhatItReads) {
  const test::TemporaryDirectory folder;
  for (const DType dtype : {f32, f16, bf16}) {
    for (const Array& array :
         {Array{{}, {7}}, Array{{3}, {1, -2.5, 0}}, Array{{2, 1, 2}, {1, 2, 3, 4}}, Array{{0}, {}}}) {
      write_npy(folder / "y.npy", array, dtype);
      EXPECT_EQ(read_npy(folder / "y.npy").shape, array.shape);
      EXPECT_EQ(read_npy(folder / "y.npy").values, array.values);
      EXPECT_EQ(folder.read("y.npy").size() - array.values.size() * (dtype == f16 ? 2 : 4), 128);
    }
  }
}

TEST(Npy, WritesEitherOrderAndByteOrder) {
  const test::TemporaryDirectory folder;
  const Array array{{2, 2}, {1, 2, 3, 4}};
  write_npy(folder / "y.npy", array, f16, {.fortran = true, .big_endian = true});
  EXPECT_WORDS(folder.read("y.npy"), "'>f2'", "'fortran_order': True");
  EXPECT_EQ(folder.read("y.npy").substr(128), "\x3c\0\x42\0\x40\0\x44\0"s);
  EXPECT_EQ(read_npy(folder / "y.npy").values, array.values);
}

TEST(Npy, ScatterPlacesValuesByStridesAndLeavesNanBetween) {
  const Tensor tensor{bf16, {2, 2}, {1, -3}};
  const std::vector<std::byte> bytes = scatter(tensor, {1, 2, 3, 4});
  EXPECT_EQ(testing::PrintToString(gather({bf16, {5}}, bytes).values), "{ 2, 4, -nan, 1, 3 }");
  EXPECT_EQ(gather(tensor, bytes).values, (Values{1, 2, 3, 4}));
}

TEST(Npy, ADamagedFileIsReadWholeOrRefused) {
  test::Dice dice(6);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    try {
      const Array array = parse_npy(dice.damaged(npy("<i2", "2, 3", "abcdefghijkl"), "\0\2'(),:}-099<>f\xff"s));
      EXPECT_EQ(std::ssize(array.values), element_count({f32, array.shape}));
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
      ++refused;
    }
  }
  EXPECT_GT(refused, 2500);
}

}  // namespace
}  // namespace strop::formats
