#include <fmt/format.h>

#include "base/text.hpp"
#include "prove/workloads/pattern.hpp"

namespace gpuyard::proving::checks {
namespace {

// Every bit holds both values beside random neighbours, and then beside opposite ones.
constexpr std::array patterns{Pattern{}, Pattern{.flip = ~0U},
                              Pattern{.keep = 0, .flip = 0x55555555},
                              Pattern{.keep = 0, .flip = 0xaaaaaaaa}};

std::vector<Buffer> take_memory(Subject& subject, std::uint64_t wanted) {
  const std::uint64_t largest =
      std::min<std::uint64_t>(max_pattern_bytes, subject.device.info().max_allocation_bytes);
  std::vector<Buffer> chunks;
  try {
    for (std::uint64_t left = wanted; left >= 4096; left -= chunks.back().size()) {
      const Buffer chunk = subject.device.allocate(std::min(left, largest) / 4096 * 4096);
      subject.queue.fill(chunk, 0);  // OpenCL allocates on first use
      subject.queue.finish();
      chunks.push_back(chunk);
    }
  } catch (const OutOfDeviceMemory&) {
    return chunks;
  }
  return chunks;
}

CheckOutput run(const Trial& trial) {
  Subject& subject = trial.subject();
  const std::uint64_t wanted = subject.usable_bytes();
  const std::vector<Buffer> chunks = take_memory(subject, wanted);
  std::uint64_t bytes = 0;
  for (const Buffer& chunk : chunks) bytes += chunk.size();
  if (bytes == 0 || bytes < wanted / 3 * 2) {
    throw Unavailable(fmt::format("only {} of {} could be allocated; is the device in use?",
                                  format_bytes(bytes), format_bytes(wanted)));
  }

  for (Pattern pattern : patterns) {
    // All are written before any is read, each with its own words, so that a write that lands at
    // a second address shows.
    const auto pattern_of = [&](std::size_t chunk) {
      pattern.seed = static_cast<std::uint32_t>(chunk) * 0x10000001U;
      return pattern;
    };
    for (std::size_t i = 0; i < chunks.size(); ++i)
      write_pattern(subject, chunks[i], pattern_of(i));
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      verify_pattern(subject, chunks[i], pattern_of(i),
                     fmt::format("block {} of {} of its memory", i + 1, chunks.size()));
    }
  }
  const DeviceInfo& info = subject.device.info();
  CheckOutput output{
      .samples = {static_cast<double>(bytes) / (1U << 30U)},
      .verified = fmt::format("{} patterns were read back intact from {} of {}", patterns.size(),
                              format_bytes(bytes), format_bytes(info.memory_bytes)),
      .doubt = subject.too_little_memory(bytes).value_or("")};
  if (trial.smoke) {
    output.gaps.push_back({"the smoke level tests little of the memory", "Run --level standard."});
  } else if (output.doubt.empty() && info.device_class == DeviceClass::gpu &&
             bytes < info.memory_bytes / 2) {
    output.gaps.push_back({"most of the memory was left to the host, which shares it",
                           "Test the host's memory with the host's own tools."});
  }
  return output;
}

}  // namespace

Check memory_integrity() {
  return {.name = "memory-integrity",
          .unit = "GiB",
          .description = "Patterns written to most of the free memory, and read back.",
          .position = 20,
          .is_speed = false,
          .run = run};
}

}  // namespace gpuyard::proving::checks
