#include "prove/workloads/matrix_product.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "device/stream/toolkit.hpp"
#include "prove/workloads/pattern.hpp"

namespace gpuyard::proving {
namespace {

constexpr std::uint32_t rows_an_item = 8;  // as in matrix_product.cl
constexpr std::uint32_t least_order = 32;
constexpr std::uint32_t largest_order = 8192;
constexpr std::size_t workspace_bytes = 32U << 20U;
constexpr float exact_below = 1U << 24U;

/// Returns the limits of the wide and of the narrow operand. At the largest order, a sum's standard
/// deviation is at most a twelfth of what the hardware adds exactly. That is 2^23, but only 2^13
/// for fp8 on Hopper.
std::pair<std::uint32_t, std::uint32_t> limits_of(MatrixFormat format) {
  if (format == MatrixFormat::fp8) return {15, 1};
  if (format == MatrixFormat::bf16) return {255, 63};
  return {2047, 7};
}

/// Returns the order that fills a device. A small GPU must finish a product before its driver takes
/// the kernel to hang.
std::uint32_t full_order(const Subject& subject) {
  const DeviceInfo& info = subject.device.info();
  if (subject.limits.smoke) return least_order;
  if (info.device_class == DeviceClass::cpu) return 512;
  if (info.compute_units < 4) return 256;
  return info.compute_units < 16 ? 2048 : info.compute_units < 64 ? 4096 : largest_order;
}

std::uint32_t order_within(std::uint32_t order, std::uint64_t bytes) {
  while (order > least_order && 3 * sizeof(float) * order * order > bytes) order /= 2;
  return order;
}

std::uint32_t order_for(const Subject& subject) {
  return order_within(full_order(subject), std::min(subject.usable_bytes() / 2,
                                                    subject.device.info().max_allocation_bytes));
}

/// Each weight is odd, so no one wrong element can hide.
std::uint32_t weight_of(std::uint32_t index) {
  return Pattern{.seed = 7}.word(index) | 1U;
}

std::uint32_t in_words(std::size_t bytes) {
  return static_cast<std::uint32_t>(bytes / sizeof(std::uint32_t));
}

}  // namespace

std::int64_t MatrixProduct::Operand::at(std::uint32_t outer, std::uint32_t inner) const {
  const std::uint32_t hash = Pattern{.seed = seed}.word(outer * outer_step + inner * inner_step);
  return std::int64_t{(hash >> 16U) * (2 * limit + 1) >> 16U} - limit;
}

MatrixProduct::MatrixProduct(const Trial& trial, MatrixFormat format)
    : trial_(trial),
      subject_(trial.subject()),
      format_(format),
      layout_(detail::layout_of(subject_.device.info(), format)),
      n_(order_for(subject_)) {
  if (format != MatrixFormat::fp32) open_library();
  const Device& device = subject_.device;
  slots_.push_back({device.allocate(slot_bytes()), 0});
  for (Buffer* sums : {&weights_, &folded_b_, &expected_, &found_}) {
    *sums = device.allocate(n_ * sizeof(std::uint32_t));
  }
  report_ = device.allocate(3 * sizeof(std::uint32_t));
  std::vector<std::uint32_t> weights(n_);
  for (std::uint32_t index = 0; index < n_; ++index) weights[index] = weight_of(index);
  subject_.queue.upload(weights_, weights.data());
  subject_.queue.fill(report_, 0);
  subject_.queue.fill(slots_.front().block, 0xff);  // NaN, so that a product that is not made shows
  subject_.queue.finish();
}

MatrixProduct::~MatrixProduct() {
  // A wrong result must reach the caller, and closing the library could hang or crash before that.
  if (std::uncaught_exceptions() > 0) std::ignore = blas_.release();
  if (blas_) trial_.close_library(method(), [&] { blas_.reset(); });
}

void MatrixProduct::open_library() try {
  const Buffer workspace =
      subject_.device.allocate(std::clamp<std::size_t>(product_bytes() / 8, 256, workspace_bytes));
  trial_.in_library(method(), [&] {
    blas_ = detail::Blas::open(subject_.queue, workspace, format_, static_cast<int>(n_));
  });
} catch (const detail::LibraryMissing& missing) {
  throw NotCovered(missing.what(), fmt::format("Install {}.", missing.package));
}

std::string MatrixProduct::method() const {
  if (format_ == MatrixFormat::fp32) return "own kernel";
  return std::string(detail::Blas::name_for(subject_.device.info().id.api, format_));
}

void MatrixProduct::take_usable_memory() try {
  const DeviceInfo& info = subject_.device.info();
  const std::uint64_t largest =
      std::min<std::uint64_t>(max_pattern_bytes, info.max_allocation_bytes);
  const std::size_t slots_a_block = std::max<std::size_t>(largest / slot_bytes(), 1);
  std::size_t left = subject_.usable_bytes() / slot_bytes();
  // A CPU's memory is not under test.
  if (info.device_class == DeviceClass::cpu || trial_.smoke) left = std::min<std::size_t>(left, 3);
  while (left > 0) {
    const std::size_t count = std::min(left, slots_a_block);
    const Buffer block = subject_.device.allocate(count * slot_bytes());
    subject_.queue.fill(block, 0xff);  // OpenCL allocates on first use
    subject_.queue.finish();
    for (std::size_t slot = 0; slot < count; ++slot) slots_.push_back({block, slot * slot_bytes()});
    left -= count;
  }
} catch (const OutOfDeviceMemory&) {
  return;  // the caller judges how much was taken
}

Buffer MatrixProduct::product_in(std::size_t slot) const {
  return slots_.at(slot).block.slice(slots_.at(slot).offset, product_bytes());
}

Buffer MatrixProduct::operand(std::size_t index) const {
  const auto& [block, offset] = slots_.at(loaded_slot_);
  return block.slice(offset + product_bytes() + index * operand_bytes(), operand_bytes());
}

Grid MatrixProduct::grid_of_strips() const {
  return subject_.device.grid_for(std::size_t{n_} * strips());
}

void MatrixProduct::load(std::size_t slot, std::uint32_t seed) {
  auto [a_limit, b_limit] = limits_of(format_);
  if (seed % 2 != 0) std::swap(a_limit, b_limit);
  // Our own kernel wants `a` the other way round from the libraries.
  const bool own = format_ == MatrixFormat::fp32;
  a_ = {Pattern{.seed = 0xa}.word(seed), a_limit, own ? 1 : n_, own ? n_ : 1};
  b_ = {Pattern{.seed = 0xb0000000}.word(seed), b_limit, n_, 1};
  seed_ = seed;
  loaded_slot_ = slot;

  const std::uint32_t words = in_words(operand_bytes());
  std::uint32_t offset = in_words(slots_.at(slot).offset + product_bytes());
  for (const Operand* source : {&a_, &b_}) {
    subject_.queue.launch(subject_.kernel("fill_operand", matrix_product_kernels),
                          subject_.device.grid_for(words),
                          {slots_.at(slot).block, offset, words, source->seed, source->limit,
                           layout_.bits, layout_.mantissa_bits, layout_.bias});
    offset += words;
  }
  fold(folded_b_, weights_, b_, false);
  fold(expected_, folded_b_, a_, true);
}

void MatrixProduct::fold(const Buffer& sums, const Buffer& weights, const Operand& source,
                         bool over_inner) {
  subject_.queue.fill(sums, 0);
  subject_.queue.launch(subject_.kernel("fold_operand", matrix_product_kernels), grid_of_strips(),
                        {sums, weights, n_, strips(), source.seed, source.limit,
                         over_inner ? source.outer_step : source.inner_step,
                         over_inner ? source.inner_step : source.outer_step});
}

void MatrixProduct::multiply(std::size_t slot) {
  if (blas_) {
    return trial_.in_library(method(),
                             [&] { blas_->multiply(product_in(slot), operand(0), operand(1)); });
  }
  const DeviceInfo& info = subject_.device.info();
  const std::size_t items =
      sizeof(float) * n_ / (2 * static_cast<std::size_t>(info.vector_bytes)) * (n_ / rows_an_item);
  const int group_size =
      info.device_class == DeviceClass::cpu ? 1 : std::min(info.max_group_size, 256);
  subject_.queue.launch(
      subject_.kernel("matrix_product", matrix_product_kernels),
      Grid::covering(items, static_cast<std::size_t>(group_size)),
      {slots_.at(slot).block, in_words(slots_.at(slot).offset), slots_.at(loaded_slot_).block,
       in_words(operand(0).offset()), in_words(operand(1).offset()), n_});
}

void MatrixProduct::check_on_device(std::size_t slot) {
  subject_.queue.fill(found_, 0);
  subject_.queue.launch(
      subject_.kernel("fold_product", matrix_product_kernels), grid_of_strips(),
      {found_, weights_, n_, strips(), slots_.at(slot).block, in_words(slots_.at(slot).offset)});
  subject_.queue.launch(subject_.kernel("count_differences", matrix_product_kernels),
                        subject_.device.grid_for(n_), {report_, found_, expected_, n_, seed_});
}

std::vector<std::uint32_t> MatrixProduct::read_report() {
  auto report = subject_.queue.read<std::uint32_t>(report_);
  subject_.queue.fill(report_, 0);
  return report;
}

void MatrixProduct::require_no_difference() {
  const auto report = read_report();
  if (report[0] == 0) return;
  throw Error(fmt::format(
      "wrong result: a product differs from its checksum in {}, such as row {}; {} is wrong in {}, "
      "with seed {}",
      counted(report[0], "row"), report[1], subject_.limits.label, to_string(format_), report[2]));
}

void MatrixProduct::test_device_check(std::size_t slot) {
  subject_.queue.fill(product_in(slot).slice(0, sizeof(float)), 0xff);
  check_on_device(slot);
  if (read_report()[0] != 1)
    throw Error("the device did not notice an element that was corrupted on purpose");
}

// This is Freivalds' method modulo 2^64: the product times a vector must equal one operand times
// the other times that vector. An element that is not a whole number in range spoils its row.
void MatrixProduct::verify_on_host(std::size_t slot) {
  const auto product = subject_.queue.read<float>(product_in(slot));
  std::vector<std::uint64_t> folded_b(n_);
  std::vector<std::uint64_t> found(n_);
  for (std::uint32_t j = 0; j < n_; ++j) {
    const std::uint64_t weight = weight_of(j);
    for (std::uint32_t i = 0; i < n_; ++i) {
      folded_b[i] += weight * static_cast<std::uint64_t>(b_.at(j, i));
      const float value = product[std::size_t{j} * n_ + i];
      const auto whole = std::abs(value) < exact_below ? static_cast<std::int64_t>(value) : 0;
      found[i] += weight * (static_cast<float>(whole) == value ? static_cast<std::uint64_t>(whole)
                                                               : std::uint64_t{1} << 32U);
    }
  }
  for (std::uint32_t i = 0; i < n_; ++i) {
    std::uint64_t expected = 0;
    for (std::uint32_t k = 0; k < n_; ++k) {
      expected += folded_b[k] * static_cast<std::uint64_t>(a_.at(i, k));
    }
    if (found[i] == expected) continue;
    throw Error(fmt::format(
        "wrong result: row {} of a product is not the host's; {} is wrong in {}, with seed {}", i,
        subject_.limits.label, to_string(format_), seed_));
  }
}

CheckOutput measure_matrix_units(const Trial& trial, MatrixFormat format) {
  Subject& subject = trial.subject();
  const DeviceInfo& info = subject.device.info();
  if (info.device_class == DeviceClass::gpu && info.id.api == Api::opencl) {
    throw NotCovered("OpenCL cannot reach a GPU's matrix units",
                     "Install CUDA's NVRTC, or ROCm's HIP.");
  }
  if (!detail::has_matrix_units(info, format)) {
    throw LeftOut(fmt::format("{} has no matrix units for {}", info.name, to_string(format)));
  }
  MatrixProduct work(trial, format);
  // The order may be small because the device is, but not because its memory is taken.
  if (work.order() < order_within(full_order(subject), info.memory_bytes / 4)) {
    throw Unavailable("too little memory is free for a product that fills the GPU; is it in use?");
  }

  work.load(0, trial.seed);
  work.multiply(0);
  work.verify_on_host(0);
  work.load(0, trial.seed + 1);
  auto samples = subject.rates(trial.seconds, work.gigaflop_per_run(), [&] { work.multiply(0); });
  work.verify_on_host(0);
  return {std::move(samples),
          fmt::format("products of order {} by {} are exact", work.order(), work.method()),
          work.method()};
}

}  // namespace gpuyard::proving
