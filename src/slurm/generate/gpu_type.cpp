#include "slurm/generate/gpu_type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "node/vendor.hpp"

namespace gpuyard::slurm {
namespace {

constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789.";

/// The words of a name, where anything but a letter, digit or dot parts them.
std::vector<std::string> plain_words(std::string_view name) {
  std::string text = to_lower(name);
  std::ranges::replace_if(
      text, [](char letter) { return letters.find(letter) == std::string_view::npos; }, ' ');
  const auto pieces = words(text);
  return {pieces.begin(), pieces.end()};
}

std::string model_of(const Gpu& gpu) {
  const std::string model = node::vendor_of(gpu.vendor).model(gpu);
  if (model.find_first_not_of("0123456789.") != std::string::npos)
    return join(plain_words(model), "_");
  return fmt::format("{}_{:04x}", to_string(gpu.vendor), gpu.device_id.value_or(0));
}

std::string partition_of(const Gpu& gpu, const Unit& unit) {
  if (unit.mig) return unit.mig->profile.value_or("mig");
  if (gpu.compute_partition) return *gpu.compute_partition == "SPX" ? "" : *gpu.compute_partition;
  return gpu.units.size() > 1 ? fmt::format("{}cu", unit.compute_units.value_or(0)) : "";
}

/// Returns the model, and the words of the GPU's name that set it apart from the model's first
/// part.
std::string variant_of(const Gpu& gpu) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 5> other_sizes{
      {{"p100", "12gb"}, {"v100", "32gb"}, {"a100", "80gb"}, {"a800", "80gb"}, {"gh200", "144g"}}};
  const std::string model = model_of(gpu);
  std::vector<std::string_view> marks{"ti", "super", "ada", "pcie", "nvl"};
  for (const auto& [name, size] : other_sizes) {
    if (name == model) marks.push_back(size);
  }
  const auto name = plain_words(gpu.name.value_or(""));
  std::string variant = model;
  for (const std::string_view mark : marks) {
    if (std::ranges::count(name, mark) > 0 && std::ranges::count(plain_words(model), mark) == 0)
      variant.append("_").append(mark);
  }
  return variant;
}

std::string with_partition(const std::string& model, const Gpu& gpu, const Unit& unit) {
  auto parts = plain_words(partition_of(gpu, unit).substr(0, 24));
  parts.insert(parts.begin(), model);
  return join(parts, "_");
}

}  // namespace

std::string default_type(const Gpu& gpu, const Unit& unit) {
  return with_partition(model_of(gpu), gpu, unit);
}

std::string distinct_type(const Gpu& gpu, const Unit& unit) {
  return with_partition(variant_of(gpu), gpu, unit);
}

bool is_partition(const Gpu& gpu, const Unit& unit) {
  return !partition_of(gpu, unit).empty();
}

void require_valid_type(std::string_view type) {
  const std::string lower = to_lower(type);
  const bool plain = lower.find_first_not_of(std::string(letters) + "_-") == std::string::npos;
  if (plain && lower.size() <= 64) return;
  throw InputError(fmt::format(
      "'{}' is not a valid GPU type: use up to 64 letters, digits, '_', '-' and '.'", type));
}

}  // namespace gpuyard::slurm
