#include "prove/workloads/multiply_add.hpp"
#include "prove/workloads/pattern.hpp"
#include "prove/workloads/triad.hpp"
#include "support/errors.hpp"
#include "support/gpu_doubles.hpp"

namespace gpuyard::proving {
namespace {

using Workloads = testing::OnEveryDevice;
ON_EVERY_DEVICE(Workloads);

TEST_P(Workloads, PatternsAreTheHostsAtAnyLength) {
  Subject subject(device().info().id);
  const Pattern pattern{.seed = 7, .keep = 0xffff00ff, .flip = 0x100};
  for (const std::size_t count : {1, 31, 33, 65, 100003}) {
    const Buffer buffer = subject.device.allocate(4 * count);
    std::vector<std::uint32_t> expected(count);
    write_pattern(expected, pattern);
    write_pattern(subject, buffer, pattern);
    EXPECT_EQ(subject.queue.read<std::uint32_t>(buffer), expected);
    EXPECT_NO_THROW(verify_pattern(subject, buffer, pattern, "it"));
  }
}

TEST_P(Workloads, AFlippedBitIsLocated) {
  Subject subject(device().info().id);
  const Pattern pattern{.keep = 0, .flip = 0x55555555};
  std::vector<std::uint32_t> words(5000, 0x55555555);
  words.back() ^= 0x80000000U;
  const Buffer buffer = subject.device.allocate(4 * words.size());
  subject.queue.upload(buffer, words.data());
  const char* message =
      "it has 1 wrong word: byte 0x4e1c reads d5555555 instead of 55555555, 1 bit flipped";
  EXPECT_ERROR(verify_pattern(subject, buffer, pattern, "it"), Error, message);
  EXPECT_ERROR(verify_pattern(words, pattern, "it"), Error, message);
}

template <class Work>
void expect_right_only_after_running(const Device& device) {
  Subject subject(device.info().id);
  Work work(subject);
  EXPECT_ERROR(work.verify(), Error, "wrong result");
  work.run();
  EXPECT_NO_THROW(work.verify());
}

TEST_P(Workloads, TriadEqualsTheHosts) {
  expect_right_only_after_running<Triad>(device());
}

TEST_P(Workloads, MultiplyAddsEqualTheHosts) {
  expect_right_only_after_running<MultiplyAdd<float>>(device());
  expect_right_only_after_running<MultiplyAdd<double>>(device());
}

}  // namespace
}  // namespace gpuyard::proving
