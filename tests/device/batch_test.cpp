#include <cstring>

#include "device/batch_copier.hpp"
#include "device/sharing.hpp"
#include "support/errors.hpp"
#include "support/gpu_doubles.hpp"

namespace gpuyard {
namespace {

constexpr std::size_t bytes = 1U << 20U;

/// Each row is an offset in the target, an offset in the source, and a size. They have every
/// alignment, a tail after whole vectors, and more bytes than one group of the kernel takes.
const std::vector<std::uint64_t> rows{0,    8192, 4096,  4099, 1,     1,      4160,   64,
                                      1000, 8193, 3,     777,  16384, 32768,  65536,  100001,
                                      4097, 4096, 99968, 128,  15,    262144, 524288, 200003};

std::vector<char> pattern() {
  std::vector<char> contents(bytes);
  for (std::size_t i = 0; i < bytes; ++i) contents[i] = static_cast<char>(1 + i % 251);
  return contents;
}

std::vector<char> gathered(const std::vector<char>& source) {
  std::vector<char> target(bytes);
  for (std::size_t i = 0; i < rows.size(); i += 3) {
    std::memcpy(&target[rows[i]], &source[rows[i + 1]], rows[i + 2]);
  }
  return target;
}

class Batches : public testing::OnEveryDevice {
 protected:
  [[nodiscard]] Buffer holding(const std::vector<char>& contents) const {
    Buffer buffer = device().allocate(contents.size());
    Queue queue = device().make_queue();
    queue.upload(buffer, contents.data());
    queue.finish();
    return buffer;
  }
};
ON_EVERY_DEVICE(Batches);

TEST_P(Batches, TheGatherKernelCopiesItsRowsAndNothingElse) {
  const Buffer source = holding(pattern());
  const Buffer table = device().allocate(rows.size() * sizeof(rows[0]));
  const Kernel gather = device().compile(gather_kernel).kernel("gather");
  const Buffer target = device().allocate(bytes);
  Queue queue = device().make_queue();
  queue.fill(target, 0);
  queue.upload(table, rows.data());
  queue.launch(gather, {rows.size() / 3, 64}, {target, source, table});
  EXPECT_TRUE(queue.read<char>(target) == gathered(pattern()));
}

TEST_P(Batches, GoInEveryDirectionAndAFailedOneLeavesNothingBehind) {
  BatchCopiers copiers([](const std::string& warning) { ADD_FAILURE() << warning; });
  BatchCopier& copier = copiers.of(device());
  const Buffer source = holding(pattern());
  const Buffer copied = holding(std::vector<char>(bytes));
  const Buffer uploaded = holding(std::vector<char>(bytes));
  const PinnedBuffer host = device().allocate_pinned(bytes);
  std::memset(host.data(), 0, bytes);
  const auto for_each_row = [&](const auto& add) {
    const auto collect = [&] {
      for (std::size_t i = 0; i < rows.size(); i += 3) add(rows[i], rows[i + 1], rows[i + 2]);
    };
    copiers.run(collect, Deadline::after(Seconds(60)));
  };
  const auto half_right = [&](std::size_t, std::size_t, std::size_t) {
    copier.copy(copied, source);
    copier.copy(copied.slice(0, 1), source);
  };
  EXPECT_ERROR(for_each_row(half_right), InputError, "cannot copy");
  for_each_row([&](std::size_t to, std::size_t from, std::size_t size) {
    copier.copy(copied.slice(to, size), source.slice(from, size));
    copier.download(host.data() + to, source.slice(from, size));
  });
  for_each_row([&](std::size_t to, std::size_t, std::size_t size) {
    copier.upload(uploaded.slice(to, size), host.data() + to);
  });
  for (const Buffer& result : {copied, uploaded}) {
    EXPECT_TRUE(device().make_queue().read<char>(result) == gathered(pattern()));
  }
}

using Pointers = testing::OnEveryDevice;
ON_DEVICES(Pointers, "cuda", "hip");

TEST_P(Pointers, BelongToTheDeviceThatTheDriverNames) {
  const DeviceId second{device().info().id.api, 1};
  const Buffer buffer = Device::open(second).allocate(64);
  EXPECT_EQ(device_that_owns(second.api, buffer.slice(8, 8).address(), 9).info().id, second);
  int on_the_host = 0;
  EXPECT_ERROR(device_that_owns(second.api, &on_the_host, 0), Unavailable, "knows no GPU memory");
}

}  // namespace
}  // namespace gpuyard
