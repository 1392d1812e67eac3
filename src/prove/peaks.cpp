#include "prove/peaks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "prove/check.hpp"

namespace gpuyard::proving {

extern const std::string_view built_in_peaks;

namespace {

constexpr std::size_t file_limit_bytes = 1U << 20U;
constexpr double default_fraction = 0.55;
constexpr double default_fraction_of_peers = 0.7;
/// A pass mark was set with another program, which may be a little faster than ours.
constexpr double share_of_pass_mark = 0.9;

/// A misspelt key would otherwise switch a limit off without a word.
void require_keys(const Json& object, const std::vector<std::string>& known) {
  for (const auto& [key, value] : object.members()) {
    if (std::ranges::find(known, key) == known.end()) {
      throw InputError(fmt::format("\"{}\" is not one of {}", key, join(known, ", ")));
    }
  }
}

ByCheck read_by_check(const Json& object, bool fractions) {
  ByCheck values;
  for (const auto& [name, unused] : object.members()) {
    if (name != ring_key) (void)find_check(name);
    const auto value = object.get<double>(name);
    if (value < 0 || (fractions && value > 1)) {
      throw InputError(fmt::format("\"{}\": {} is not {}", name, value,
                                   fractions ? "a fraction from 0 to 1" : "a peak"));
    }
    values[name] = value;
  }
  return values;
}

/// " amd instinct mi250x mi250 ", so that whole words can be searched for.
std::string spaced_words(std::string_view name) {
  std::string text = to_lower(name);
  std::ranges::replace(text, '/', ' ');
  std::string spaced = " ";
  for (const std::string_view word : words(text)) spaced.append(word).push_back(' ');
  return spaced;
}

/// sysfs writes each half of an id with "0x" before it.
std::string read_pci_id(const std::string& text) {
  const auto halves = split(text, ':');
  const auto vendor = parse_integer<std::uint16_t>(trim(halves.front()), 16);
  const auto device = parse_integer<std::uint16_t>(trim(halves.back()), 16);
  if (halves.size() != 2 || !vendor || !device) {
    throw InputError(fmt::format("'{}' is not a valid PCI id; write it as in \"1002:74a1\"", text));
  }
  return fmt::format("{:04x}:{:04x}", *vendor, *device);
}

Model read_model(const Json& json) {
  require_keys(json,
               {"model", "pci_ids", "names", "compute_units", "clock_mhz", "fabric_links",
                "coherent_host_link", "peaks", "pass_marks", "least_fractions", "note", "sources"});
  Model model{json.get<std::string>("model"),
              json.get<std::vector<std::string>>("pci_ids"),
              json.get<std::vector<std::string>>("names"),
              json.get<std::optional<int>>("compute_units"),
              json.get<std::optional<int>>("clock_mhz"),
              json.get<std::optional<unsigned>>("fabric_links"),
              json.get<std::optional<bool>>("coherent_host_link").value_or(false),
              read_by_check(json["peaks"], false),
              read_by_check(json["least_fractions"], true)};
  for (std::string& id : model.pci_ids) id = read_pci_id(id);
  for (std::string& name : model.names) name = spaced_words(name);
  if (model.pci_ids.empty() && model.names.empty()) {
    throw InputError(fmt::format("{} needs \"pci_ids\" or \"names\" to identify it", model.name));
  }
  if (model.compute_units.value_or(1) < 1 || model.clock_mhz.value_or(1) < 1) {
    throw InputError(fmt::format("the compute units and clock of {} must be positive", model.name));
  }
  for (const auto& [check, mark] : read_by_check(json["pass_marks"], false)) {
    const auto peak = model.peaks.find(check);
    if (peak == model.peaks.end() || !(peak->second > 0)) {
      throw InputError(fmt::format("{} has a pass mark for {}, but no peak", model.name, check));
    }
    model.min_fractions.try_emplace(check, share_of_pass_mark * mark / peak->second);
  }
  return model;
}

std::optional<double> lookup(const ByCheck& values, std::string_view check) {
  const auto found = values.find(check);
  return found != values.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

std::optional<double> Listing::site_peak(std::string_view check) const {
  for (const Model* model : site) {
    if (const auto peak = lookup(model->peaks, check)) return peak;
  }
  return std::nullopt;
}

std::optional<double> Listing::built_in_peak(std::string_view check) const {
  return built_in != nullptr ? lookup(built_in->peaks, check) : std::nullopt;
}

Peaks Peaks::load(const std::optional<std::filesystem::path>& site_file) {
  Peaks peaks;
  if (site_file) {
    peaks.site_ = read(read_user_text(*site_file, file_limit_bytes), site_file->native());
  }
  peaks.built_in_ = read(built_in_peaks, "the built-in peaks");
  return peaks;
}

Peaks::File Peaks::read(std::string_view text, std::string_view source) {
  const Json json = Json::parse(text, source);
  try {
    require_keys(json, {"schema", "least_fractions", "least_fractions_of_peers", "models"});
    if (!json.contains("schema")) throw InputError("it needs the member \"schema\": 1");
    require_known_schema(json, "it");
    File file{.min_fractions = read_by_check(json["least_fractions"], true),
              .min_fractions_of_peers = read_by_check(json["least_fractions_of_peers"], true)};
    for (const Json& model : json["models"].items()) file.models.push_back(read_model(model));
    return file;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", source, error.what()));
  }
}

Listing Peaks::find(std::string_view pci_id, std::string_view device_name) const {
  const std::string device_words = spaced_words(device_name);
  const auto has_id = [&](const Model& model) {
    return std::ranges::find(model.pci_ids, pci_id) != model.pci_ids.end();
  };
  const auto has_name = [&](const Model& model) {
    return std::ranges::any_of(model.names,
                               [&](const auto& name) { return contains(device_words, name); });
  };
  Listing listing;
  for (const Model& model : site_.models) {
    if (has_id(model) || has_name(model)) listing.site.push_back(&model);
  }
  auto found = std::ranges::find_if(built_in_.models, has_id);
  if (found == built_in_.models.end()) found = std::ranges::find_if(built_in_.models, has_name);
  if (found != built_in_.models.end()) listing.built_in = &*found;
  return listing;
}

std::optional<double> Peaks::site_fraction(const Listing& listing, std::string_view check) const {
  for (const Model* model : listing.site) {
    if (const auto fraction = lookup(model->min_fractions, check)) return fraction;
  }
  return lookup(site_.min_fractions, check);
}

double Peaks::min_fraction(const Listing& listing, std::string_view check) const {
  auto fraction = site_fraction(listing, check);
  if (!fraction && listing.built_in != nullptr) {
    fraction = lookup(listing.built_in->min_fractions, check);
  }
  return fraction.value_or(lookup(built_in_.min_fractions, check).value_or(default_fraction));
}

double Peaks::min_fraction_of_peers(std::string_view check) const {
  return lookup(site_.min_fractions_of_peers, check)
      .value_or(
          lookup(built_in_.min_fractions_of_peers, check).value_or(default_fraction_of_peers));
}

}  // namespace gpuyard::proving
