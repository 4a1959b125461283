#include "support/command.hpp"
#include "support/errors.hpp"

namespace strop::test {
namespace {

class Devices : public DeviceTest {};

TEST_P(Devices, AreFoundByIdAndByPlatform) {
  EXPECT_EQ(device().id(), GetParam());
  EXPECT_EQ(context().device(device().target().platform).id(), GetParam());
  EXPECT_WORDS(run_strop(sandbox(), "devices").out, GetParam());
}

STROP_TEST_ON_EACH_DEVICE(Devices);

TEST(Context, NamesItsDevicesWhenAskedForAnother) {
  const Sandbox sandbox;
  EXPECT_ERROR(sandbox.context().device("tpu"), invalid_argument, "no device 'tpu'", "cpu");
  EXPECT_ERROR(sandbox.context().device("cpu:1"), invalid_argument, "no device 'cpu:1'");
  EXPECT_ERROR(sandbox.context().architecture("z80"), invalid_argument, "architecture 'z80'");
}

}  // namespace
}  // namespace strop::test
