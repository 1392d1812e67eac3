#include "prove/workloads/multiply_add.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace gpuyard::proving {
namespace {

// As in kernels.cl.
constexpr std::size_t cpu_chains = 12;
constexpr std::size_t gpu_chains = 4;
constexpr std::uint32_t steps_a_round = 16;
constexpr std::size_t starts = 61;

constexpr std::uint32_t full_rounds = 512;
constexpr std::uint32_t smoke_rounds = 2;
// So close to 1 that an error in an early step still shows after the last.
constexpr double factor = 0.99993;
constexpr double addend = 0.0123;

/// Where the chain from each start ends. A device may fuse the two operations, or not.
template <class Real>
std::array<Real, starts> chain_ends(bool fused, std::uint32_t rounds) {
  std::array<Real, starts> ends{};
  for (std::size_t start = 0; start < starts; ++start) {
    auto x = static_cast<Real>(start + 1);
    for (std::uint32_t step = 0; step < rounds * steps_a_round; ++step) {
      const volatile Real rounded_product = x * Real(factor);
      x = fused ? std::fma(x, Real(factor), Real(addend)) : rounded_product + Real(addend);
    }
    ends[start] = x;
  }
  return ends;
}

Grid grid_that_fills(const Subject& subject) {
  const Device& device = subject.device;
  if (subject.limits.smoke) return device.grid_for(256);
  const auto units = static_cast<std::size_t>(device.info().compute_units);
  if (device.info().device_class == DeviceClass::cpu) return {units * 128, 1};
  return device.grid_for(units * 2048);
}

}  // namespace

template <class Real>
MultiplyAdd<Real>::MultiplyAdd(Subject& subject)
    : subject_(subject),
      kernel_(subject.kernel(fmt::format("multiply_add_{}", 8 * sizeof(Real)))),
      chains_(subject.device.info().device_class == DeviceClass::cpu ? cpu_chains : gpu_chains),
      lanes_(static_cast<std::size_t>(subject.device.info().vector_bytes) / sizeof(Real)),
      rounds_(subject.limits.smoke ? smoke_rounds : full_rounds),
      grid_(grid_that_fills(subject)),
      sums_(subject.device.allocate(grid_.groups * grid_.group_size * lanes_ * sizeof(Real))) {
  subject.queue.fill(sums_, 0);
}

template <class Real>
double MultiplyAdd<Real>::gigaflop_per_run() const {
  const std::size_t all_chains = grid_.groups * grid_.group_size * lanes_ * chains_;
  return 2e-9 * static_cast<double>(all_chains) * rounds_ * steps_a_round;
}

template <class Real>
void MultiplyAdd<Real>::run() {
  subject_.queue.launch(kernel_, grid_, {sums_, Real(factor), Real(addend), rounds_});
}

template <class Real>
void MultiplyAdd<Real>::verify() {
  const auto found = subject_.queue.read<Real>(sums_);
  const auto expected = [&](const std::array<Real, starts>& ends, std::size_t index) {
    Real sum = 0;
    for (std::size_t chain = 0; chain < chains_; ++chain) {
      sum += ends[(index / lanes_ + chain * lanes_ + index % lanes_) % starts];
    }
    return sum;
  };
  const auto first_wrong = [&](const std::array<Real, starts>& ends) {
    std::size_t index = 0;
    while (index < found.size() && found[index] == expected(ends, index)) ++index;
    return index;
  };
  const auto fused = chain_ends<Real>(true, rounds_);
  const std::size_t index = first_wrong(fused);
  if (index == found.size() || first_wrong(chain_ends<Real>(false, rounds_)) == found.size())
    return;
  throw Error(fmt::format("wrong result: work item {} computed {} instead of {}", index / lanes_,
                          found[index], expected(fused, index)));
}

template <class Real>
CheckOutput measure_arithmetic(const Trial& trial) {
  MultiplyAdd<Real> work(trial.subject());
  auto samples = trial.subject().rates(trial.seconds, work.gigaflop_per_run(), [&] { work.run(); });
  work.verify();
  return {std::move(samples), "every result equals the host's, bit for bit"};
}

template class MultiplyAdd<float>;
template class MultiplyAdd<double>;
template CheckOutput measure_arithmetic<float>(const Trial&);
template CheckOutput measure_arithmetic<double>(const Trial&);

}  // namespace gpuyard::proving
