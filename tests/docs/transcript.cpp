#include "docs/transcript.hpp"

#include <span>

#include "base/text.hpp"
#include "support/places.hpp"

namespace gpuyard::testing {
namespace {

using Lines = std::span<const std::string_view>;

constexpr std::string_view ellipsis = "...";

/// Reads the command that starts at `index`, and leaves `index` on its last line.
Example read_command(Lines text, std::size_t& index) {
  Example example;
  for (;; ++index) {
    const std::string_view line = text[index];
    const auto comment = line.find(" # ");
    example.command += trim(line.substr(0, comment));
    constexpr std::string_view marker = "exits with ";
    if (const auto at = line.find(marker, comment); at != std::string_view::npos)
      example.status = std::stoi(std::string(line.substr(at + marker.size())));
    if (!example.command.ends_with('\\') || index + 1 == text.size()) return example;
    example.command.pop_back();
  }
}

bool runs_gpuyard(std::string_view line) {
  return trim(line).starts_with("gpuyard ") || trim(line).starts_with("sudo gpuyard ");
}

std::string without_numbers(std::string_view line) {
  std::string plain;
  for (const char letter : trim(line)) {
    const bool in_number =
        (letter >= '0' && letter <= '9') || (letter == '.' && plain.ends_with('0'));
    const char kept = in_number ? '0' : letter;
    if ((kept != '0' && kept != ' ') || !plain.ends_with(kept)) plain += kept;
  }
  return plain;
}

bool line_matches(std::string_view pattern, std::string_view line, bool numbers_vary) {
  const auto form = [&](std::string_view text) {
    return numbers_vary ? without_numbers(text)
                        : std::string(text.substr(0, text.find_last_not_of(' ') + 1));
  };
  const auto gap = pattern.find(ellipsis);
  if (gap == std::string_view::npos) return form(pattern) == form(line);
  return form(line).starts_with(form(pattern.substr(0, gap))) &&
         form(line).ends_with(form(pattern.substr(pattern.rfind(ellipsis) + ellipsis.size())));
}

bool lines_match(std::span<const std::string> patterns, Lines printed, bool numbers_vary) {
  if (patterns.empty()) return printed.empty();
  if (trim(patterns[0]) == ellipsis) {
    return lines_match(patterns.subspan(1), printed, numbers_vary) ||
           (!printed.empty() && lines_match(patterns, printed.subspan(1), numbers_vary));
  }
  return !printed.empty() && line_matches(patterns[0], printed[0], numbers_vary) &&
         lines_match(patterns.subspan(1), printed.subspan(1), numbers_vary);
}

}  // namespace

std::set<std::filesystem::path> manual_pages() {
  namespace fs = std::filesystem;
  std::set<fs::path> all;
  for (const auto& entry : fs::directory_iterator(source_directory())) all.insert(entry.path());
  for (const char* directory : {"docs", "examples"}) {
    for (const auto& entry : fs::recursive_directory_iterator(source_directory() / directory))
      all.insert(entry.path());
  }
  std::erase_if(all, [](const fs::path& path) { return path.extension() != ".md"; });
  return all;
}

std::vector<Example> examples_in_page(std::string_view markdown) {
  enum class Block { none, console, text, other };
  const auto text = lines(markdown);
  std::vector<Example> all;
  Block block = Block::none;
  std::string setting;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const std::string_view line = text[index];
    if (line.starts_with("```") && block != Block::none) {
      block = Block::none;
    } else if (line.starts_with("```")) {
      block = line == "```console" ? Block::console
              : line == "```text"  ? Block::text
                                   : Block::other;
      setting = index > 0 && text[index - 1].starts_with("<!--") ? text[index - 1] : "";
    } else if ((block == Block::console && line.starts_with("$ ")) ||
               (block == Block::other && runs_gpuyard(line))) {
      Example& example = all.emplace_back(read_command(text, index));
      example.shows_output = block == Block::console;
      if (example.shows_output) example.command.erase(0, 2);
      example.output_line = index + 1;
      example.setting = setting;
    } else if (block == Block::console) {
      all.at(all.size() - 1).output.emplace_back(line);
    }
  }
  return all;
}

std::vector<Example> examples_in_help(std::string_view help) {
  const auto text = lines(help.substr(std::min(help.find("Examples:"), help.size())));
  std::vector<Example> all;
  for (std::size_t index = 0; index < text.size(); ++index) {
    if (runs_gpuyard(text[index])) all.push_back(read_command(text, index));
  }
  return all;
}

bool is_output_of(const Example& example, std::string_view printed) {
  auto text = lines(printed);
  while (!text.empty() && text.back().empty()) text.pop_back();
  std::vector<std::string> patterns = example.output;
  while (!patterns.empty() && patterns.back().empty()) patterns.pop_back();
  return lines_match(patterns, text, contains(example.setting, "numbers vary"));
}

}  // namespace gpuyard::testing
