#include "host/host_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "gpuyard/error.hpp"
#include "host/parse.hpp"

namespace gpuyard {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::size_t most_name_bytes = 255;
constexpr std::size_t most_digits = 9;

struct Range {
  std::uint32_t first;
  std::uint32_t last;
  std::size_t width;
};

/// Text, and then the numbers that follow it; none at the end of a name.
struct Piece {
  std::string_view text;
  std::vector<Range> ranges;
};

using Pattern = std::vector<Piece>;

[[noreturn]] void refuse(std::string_view list, std::string_view reason) {
  throw InputError(
      fmt::format("'{}{}' {}", list.substr(0, 80), list.size() > 80 ? "..." : "", reason));
}

std::vector<Range> parse_ranges(std::string_view inside, std::string_view list) {
  std::vector<Range> ranges;
  for (const auto item : split(inside, ',')) {
    const auto ends = split(trim(item), '-');
    const auto first = parse_integer<std::uint32_t>(ends.front());
    const auto last = parse_integer<std::uint32_t>(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last) {
      refuse(list, fmt::format("has a bad range, '{}'", item.substr(0, 40)));
    }
    ranges.push_back({*first, *last, ends.front().size()});
  }
  return ranges;
}

std::vector<Pattern> parse_patterns(std::string_view list) {
  std::vector<Pattern> patterns(1);
  for (std::string_view rest = list; !rest.empty();) {
    const auto mark = std::min(rest.find_first_of("[], \t\r\n"), rest.size());
    if (mark > 0 || rest[0] == '[') patterns.back().push_back({rest.substr(0, mark)});
    rest.remove_prefix(mark);
    if (rest.find_first_of(", \t\r\n") == 0) {
      patterns.emplace_back();
      rest.remove_prefix(1);
    } else if (!rest.empty()) {
      const auto close = rest.find(']');
      if (close == 0 || close == std::string_view::npos) refuse(list, "has an unmatched bracket");
      patterns.back().back().ranges = parse_ranges(rest.substr(1, close - 1), list);
      rest.remove_prefix(close + 1);
    }
  }
  std::erase_if(patterns, [](const Pattern& pattern) { return pattern.empty(); });
  return patterns;
}

/// In floating point, which cannot overflow.
double count_of(const Pattern& pattern, std::string_view list) {
  double count = 1;
  std::size_t length = 0;
  for (const Piece& piece : pattern) {
    double choices = piece.ranges.empty() ? 1 : 0;
    std::size_t width = 0;
    for (const Range& range : piece.ranges) {
      choices += 1.0 + range.last - range.first;
      width = std::max(width, range.width);
    }
    count *= choices;
    length += piece.text.size() + width;
  }
  if (length > most_name_bytes)
    refuse(list, fmt::format("has a name longer than the limit of {} bytes", most_name_bytes));
  return count;
}

std::vector<Pattern> bounded_patterns(std::string_view list, std::size_t limit) {
  auto patterns = parse_patterns(list);
  double count = 0;
  for (const Pattern& pattern : patterns) count += count_of(pattern, list);
  if (count > static_cast<double>(limit))
    refuse(list, fmt::format("expands to more than the limit of {} names", limit));
  return patterns;
}

bool matches(const Pattern& pattern, std::size_t index, std::string_view name) {
  if (index == pattern.size()) return name.empty();
  const Piece& piece = pattern[index];
  if (!name.starts_with(piece.text)) return false;
  name.remove_prefix(piece.text.size());
  if (piece.ranges.empty()) return matches(pattern, index + 1, name);
  for (std::size_t length = 1; length <= name.size(); ++length) {
    const auto number = parse_integer<std::uint32_t>(name.substr(0, length));
    if (!number) break;
    const auto holds = [&](const Range& range) {
      return *number >= range.first && *number <= range.last &&
             length == std::max(range.width, std::to_string(*number).size());
    };
    if (std::ranges::any_of(piece.ranges, holds) &&
        matches(pattern, index + 1, name.substr(length)))
      return true;
  }
  return false;
}

void append_names(const Pattern& pattern, std::size_t index, const std::string& start,
                  std::vector<std::string>& names) {
  if (index == pattern.size()) return names.push_back(start);
  const std::string stem = start + std::string(pattern[index].text);
  if (pattern[index].ranges.empty()) return append_names(pattern, index + 1, stem, names);
  for (const Range& range : pattern[index].ranges) {
    for (std::uint64_t number = range.first; number <= range.last; ++number) {
      append_names(pattern, index + 1, fmt::format("{}{:0{}}", stem, number, range.width), names);
    }
  }
}

/// `numbers` are runs of digits, sorted by length and then by value.
std::string bracketed(const std::vector<std::string_view>& numbers) {
  if (numbers.size() == 1) return std::string(numbers[0]);
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    const auto successor = [&] {
      return fmt::format("{:0{}}", *parse_integer<std::uint32_t>(numbers[last]) + 1,
                         numbers[first].size());
    };
    while (last + 1 < numbers.size() && numbers[last + 1] == successor()) ++last;
    ranges.push_back(first == last ? std::string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return '[' + join(ranges, ",") + ']';
}

}  // namespace

std::vector<std::string> expand_host_list(std::string_view list, std::size_t limit) {
  std::vector<std::string> names;
  for (const Pattern& pattern : bounded_patterns(list, limit)) append_names(pattern, 0, "", names);
  return names;
}

bool host_list_contains(std::string_view list, std::string_view name) {
  return std::ranges::any_of(bounded_patterns(list, max_host_list_names),
                             [&](const Pattern& pattern) { return matches(pattern, 0, name); });
}

std::string compress_host_list(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::map<std::string_view, std::vector<std::string_view>> numbers_by_stem;
  std::vector<std::string> lists;
  for (const std::string_view name : names) {
    const std::size_t stem = name.find_last_not_of(digits) + 1;
    if (stem == name.size() || name.size() - stem > most_digits) {
      lists.emplace_back(name);
    } else {
      numbers_by_stem[name.substr(0, stem)].push_back(name.substr(stem));
    }
  }
  for (auto& [stem, numbers] : numbers_by_stem) {
    std::ranges::stable_sort(numbers, {}, [](std::string_view number) { return number.size(); });
    lists.push_back(std::string(stem) + bracketed(numbers));
  }
  std::ranges::sort(lists, host::natural_less);
  return join(lists, ",");
}

}  // namespace gpuyard
