#include "prove/workloads/triad.hpp"

#include <fmt/format.h>

#include <bit>

#include "prove/workloads/pattern.hpp"

namespace gpuyard::proving {
namespace {

// Floats between 1 and 2 with random mantissas. Doubling is exact, so the sum is the same whether
// or not the device fuses it with the product.
constexpr Pattern b_pattern{.seed = 1, .keep = 0x007fffff, .flip = 0x3f800000};
constexpr Pattern c_pattern{.seed = 0x51ed270b, .keep = 0x007fffff, .flip = 0x3f800000};
constexpr float scale = 2;

std::size_t choose_array_bytes(const Subject& subject) {
  constexpr std::uint64_t granule = 4096;
  const std::uint64_t room = std::min({subject.usable_bytes() / 3, std::uint64_t{max_pattern_bytes},
                                       subject.device.info().max_allocation_bytes});
  return std::max(room / granule, std::uint64_t{1}) * granule;
}

}  // namespace

Triad::Triad(Subject& subject) : subject_(subject), kernel_(subject.kernel("triad")) {
  const std::size_t bytes = choose_array_bytes(subject);
  for (Buffer* array : {&a_, &b_, &c_}) *array = subject.device.allocate(bytes);
  subject.queue.fill(a_, 0);
  write_pattern(subject, b_, b_pattern);
  write_pattern(subject, c_, c_pattern);
}

void Triad::run() {
  const auto vector_bytes = static_cast<std::size_t>(subject_.device.info().vector_bytes);
  const auto vectors = static_cast<std::uint32_t>(a_.size() / vector_bytes);
  subject_.queue.launch(kernel_, subject_.device.grid_for(vectors), {a_, b_, c_, scale, vectors});
}

void Triad::verify() {
  const PinnedBuffer piece =
      subject_.device.allocate_pinned(std::min<std::size_t>(a_.size(), 16U << 20U));
  for (std::size_t offset = 0; offset < a_.size(); offset += piece.size()) {
    const Buffer part = a_.slice(offset, std::min(piece.size(), a_.size() - offset));
    subject_.queue.download(piece.data(), part);
    subject_.queue.finish();
    auto index = static_cast<std::uint32_t>(offset / sizeof(float));
    for (const float found : piece.as<float>().first(part.size() / sizeof(float))) {
      const float expected = std::bit_cast<float>(b_pattern.word(index)) +
                             scale * std::bit_cast<float>(c_pattern.word(index));
      if (found != expected) {
        throw Error(fmt::format("wrong result: element {} of the triad is {} instead of {}", index,
                                found, expected));
      }
      ++index;
    }
  }
}

}  // namespace gpuyard::proving
