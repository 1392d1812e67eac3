#include "prove/workloads/matrix_product.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/helper.hpp"
#include "base/text.hpp"
#include "prove/workloads/pattern.hpp"

namespace gpuyard::proving {
namespace {

constexpr std::uint32_t rows_an_item = 8;  // as in matrix_product.cl
constexpr std::uint32_t least_order = 64;
constexpr std::uint32_t largest_order = 8192;
constexpr int largest_element = 31;
constexpr float exact_below = 1U << 24U;
static_assert(largest_order * largest_element * largest_element < exact_below);

std::uint32_t order_for(const Subject& subject) {
  const bool cpu = subject.device.info().device_class == DeviceClass::cpu;
  // There are four matrices, and a card's partitions may share its memory.
  const std::uint64_t bytes =
      std::min(subject.usable_bytes() / 8, subject.device.info().max_allocation_bytes);
  // A small GPU must finish a product before its driver takes the kernel to hang.
  const int units = subject.device.info().compute_units;
  std::uint32_t n = cpu ? 512 : units < 16 ? 2048 : units < 64 ? 4096 : largest_order;
  while (n > least_order && sizeof(float) * n * n > bytes) n /= 2;
  return n;
}

std::vector<float> random_matrix(std::uint32_t n, std::uint32_t seed) {
  std::vector<float> matrix(std::size_t{n} * n);
  const Pattern pattern{.seed = seed};
  for (std::uint32_t i = 0; i < matrix.size(); ++i) {
    matrix[i] = static_cast<float>(pattern.word(i) % (2 * largest_element + 1)) - largest_element;
  }
  return matrix;
}

/// Modulo 2^64. An element that is no whole number in range spoils its row.
std::vector<std::uint64_t> times(const std::vector<float>& matrix,
                                 const std::vector<std::uint64_t>& vector) {
  std::vector<std::uint64_t> product(vector.size());
  const float* element = matrix.data();
  for (std::uint64_t& sum : product) {
    for (const std::uint64_t factor : vector) {
      const float value = *element++;
      const bool whole = std::abs(value) < exact_below && value == std::trunc(value);
      sum += factor * static_cast<std::uint64_t>(whole ? std::llround(value) : 1LL << 32U);
    }
  }
  return product;
}

/// Empty if the library works.
std::string trouble_with_blas(const DeviceId& id) try {
  call_helper("try_blas", Json::object({{"device", to_string(id)}}), Deadline::after(Seconds(90)),
              "a trial");
  return "";
} catch (const Error& error) {
  return fmt::format("{} was not used: {}", detail::Blas::name_for(id.api),
                     printable(error.what()));
}

}  // namespace

MatrixProduct::MatrixProduct(Subject& subject)
    : subject_(subject),
      n_(order_for(subject)),
      a_(random_matrix(n_, 0)),
      b_(random_matrix(n_, 1U << 30U)),
      product_(subject.kernel("matrix_product", matrix_product_kernels)),
      compare_(subject.kernel("count_differences", matrix_product_kernels)) {
  const Device& device = subject.device;
  for (Buffer* matrix : {&device_a_, &device_b_, &first_, &latest_}) {
    *matrix = device.allocate(a_.size() * sizeof(float));
  }
  report_ = device.allocate(2 * sizeof(std::uint32_t));
  subject.queue.upload(device_a_, a_.data());
  subject.queue.upload(device_b_, b_.data());
  subject.queue.finish();
  if (device.info().id.api != Api::opencl) {
    fallback_reason_ = trouble_with_blas(device.info().id);
    if (fallback_reason_.empty()) blas_.emplace(device, first_);
  }
  multiply(first_);
  verify_on_host(first_);
}

std::string MatrixProduct::method() const {
  return std::string(blas_ ? detail::Blas::name_for(subject_.device.info().id.api) : "own kernel");
}

void MatrixProduct::multiply(const Buffer& into) {
  subject_.queue.fill(into, 0xff);  // NaN, so that a product that is not made shows
  if (blas_) {
    subject_.queue.finish();
    return blas_->multiply(into, device_a_, device_b_, static_cast<int>(n_));
  }
  const DeviceInfo& info = subject_.device.info();
  const std::size_t items =
      sizeof(float) * n_ / (2 * static_cast<std::size_t>(info.vector_bytes)) * (n_ / rows_an_item);
  const int group_size =
      info.device_class == DeviceClass::cpu ? 1 : std::min(info.max_group_size, 256);
  subject_.queue.launch(product_, Grid::covering(items, static_cast<std::size_t>(group_size)),
                        {into, device_a_, device_b_, n_});
}

std::vector<std::uint32_t> MatrixProduct::differences() {
  subject_.queue.fill(report_, 0);
  subject_.queue.launch(compare_, subject_.device.grid_for(a_.size()),
                        {report_, latest_, first_, n_ * n_});
  return subject_.queue.read<std::uint32_t>(report_);
}

void MatrixProduct::run() {
  multiply(latest_);
  const auto report = differences();
  if (report[0] == 0) return;
  throw Error(fmt::format("wrong result: a product differs in {}, one in row {}, column {}",
                          counted(report[0], "element"), report[1] / n_, report[1] % n_));
}

void MatrixProduct::verify() {
  verify_on_host(latest_);
  subject_.queue.fill(latest_.slice(0, sizeof(float)), 0xff);
  if (differences()[0] != 1) throw Error("the device did not notice an element spoilt on purpose");
}

// Freivalds' method: c x = a (b x) for a random x. Each x is odd, so no one wrong element can hide.
void MatrixProduct::verify_on_host(const Buffer& product) {
  std::vector<std::uint64_t> x(n_);
  for (std::uint32_t i = 0; i < n_; ++i) x[i] = 2 * std::uint64_t{Pattern{.seed = 7}.word(i)} + 1;
  const auto found = times(subject_.queue.read<float>(product), x);
  const auto expected = times(a_, times(b_, x));
  const auto wrong = std::ranges::mismatch(found, expected).in1;
  if (wrong == found.end()) return;
  throw Error(
      fmt::format("wrong result: row {} of a product is not the host's", wrong - found.begin()));
}

void try_blas(const Json& request) {
  const Device device = Device::open(request.get<std::string>("device"));
  const Buffer factor = device.allocate(sizeof(float) * least_order * least_order);
  const Buffer product = device.allocate(factor.size());
  detail::Blas(device, product).multiply(product, factor, factor, least_order);
}

}  // namespace gpuyard::proving
