#include "transfer/transports/cma/hatch.hpp"

#include <unistd.h>

#include "transfer/support/ends.hpp"

namespace gpuyard::transfer::testing {
namespace {

TEST(Hatch, MovesBytesUntilTheTargetShutsItAndOnlyToThatTarget) {
  const std::uint64_t word = 0x5eed;
  const auto address_of = [](const void* data) { return reinterpret_cast<std::uintptr_t>(data); };
  std::optional<detail::Latch> latch(std::in_place);
  detail::Hatch hatch(::getpid(), latch->fd(), {address_of(&word), word});
  detail::Hatch of_a_stranger(::getpid(), latch->fd(), {address_of(&word), word + 1});
  std::string ours = "first";
  std::string theirs = ".....";
  const auto write = [&](detail::Hatch& through) {
    return through.move(true, {ours.data(), ours.size()}, address_of(theirs.data()));
  };

  EXPECT_FALSE(write(of_a_stranger));
  EXPECT_EQ(theirs, ".....");
  EXPECT_TRUE(write(hatch));
  EXPECT_EQ(theirs, "first");

  latch.reset();
  ours = "later";
  EXPECT_FALSE(write(hatch));
  EXPECT_FALSE(hatch.move(false, {ours.data(), ours.size()}, address_of(theirs.data())));
  EXPECT_EQ(theirs + ours, "firstlater");
}

}  // namespace
}  // namespace gpuyard::transfer::testing
