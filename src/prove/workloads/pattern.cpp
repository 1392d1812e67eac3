#include "prove/workloads/pattern.hpp"

#include <fmt/format.h>

#include <bit>

#include "base/text.hpp"

namespace gpuyard::proving {
namespace {

/// As verify_pattern in kernels.cl fills it.
struct Report {
  std::uint32_t wrong_words = 0;
  std::uint32_t index = 0;
  std::uint32_t found = 0;
};

std::uint32_t word_count(const Buffer& buffer) {
  return static_cast<std::uint32_t>(buffer.size() / sizeof(std::uint32_t));
}

void require_clean(const Report& report, const Pattern& pattern, std::string_view what) {
  if (report.wrong_words == 0) return;
  const std::uint32_t expected = pattern.word(report.index);
  throw Error(fmt::format(
      "{} has {}: byte {:#x} reads {:08x} instead of {:08x}, {} flipped", what,
      counted(report.wrong_words, "wrong word"), std::uint64_t{report.index} * 4, report.found,
      expected, counted(static_cast<std::size_t>(std::popcount(report.found ^ expected)), "bit")));
}

Report inspect(Subject& subject, const Buffer& buffer, const Pattern& pattern) {
  const Buffer report = subject.device.allocate(sizeof(Report));
  const std::uint32_t count = word_count(buffer);
  subject.queue.fill(report, 0);
  subject.queue.launch(subject.kernel("verify_pattern"), subject.device.grid_for(count),
                       {report, buffer, count, pattern.seed, pattern.keep, pattern.flip});
  return subject.queue.read<Report>(report).front();
}

}  // namespace

void write_pattern(Subject& subject, const Buffer& buffer, const Pattern& pattern) {
  const std::uint32_t count = word_count(buffer);
  subject.queue.launch(subject.kernel("write_pattern"), subject.device.grid_for(count),
                       {buffer, count, pattern.seed, pattern.keep, pattern.flip});
}

void write_pattern(std::span<std::uint32_t> words, const Pattern& pattern) {
  for (std::uint32_t i = 0; i < words.size(); ++i) words[i] = pattern.word(i);
}

void verify_pattern(Subject& subject, const Buffer& buffer, const Pattern& pattern,
                    std::string_view what) {
  require_clean(inspect(subject, buffer, pattern), pattern, what);

  // A device that runs nothing also reports nothing wrong.
  const std::uint32_t planted = pattern.word(0) ^ 1U;
  const Buffer first_word = buffer.slice(0, sizeof(planted));
  subject.queue.upload(first_word, &planted);
  if (inspect(subject, first_word, pattern).wrong_words != 1) {
    throw Error(fmt::format("the device did not notice a bit flipped on purpose in {}", what));
  }
}

void verify_pattern(std::span<const std::uint32_t> words, const Pattern& pattern,
                    std::string_view what) {
  Report report;
  for (std::uint32_t i = 0; i < words.size(); ++i) {
    if (words[i] != pattern.word(i)) report = {report.wrong_words + 1, i, words[i]};
  }
  require_clean(report, pattern, what);
}

std::size_t copy_bytes(const Subject& subject) {
  const std::uint64_t room =
      std::min(subject.usable_bytes() / 4, subject.device.info().max_allocation_bytes);
  return std::bit_floor(std::clamp<std::uint64_t>(room, 4096, 256U << 20U));
}

}  // namespace gpuyard::proving
