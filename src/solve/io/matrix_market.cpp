#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "solve/io/files.hpp"

namespace gpuyard::solve {
namespace {

/// Lines splits the lines that hold data into words, and keeps the line number for errors.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  /// Returns the next line's words, or none at the end. Comments and blank lines are skipped.
  const std::vector<std::string_view>& next() {
    words_.clear();
    while (words_.empty() && !rest_.empty()) {
      const std::string_view line = take();
      words_ = words(line.substr(0, line.find_first_of("%#")));
    }
    return words_;
  }

  /// Returns the words of the comment that starts with `keyword`, if no data comes before it.
  std::vector<std::string> banner(std::string_view keyword) {
    for (Lines ahead = *this; !ahead.rest_.empty();) {
      const std::string line = to_lower(trim(ahead.take()).substr(0, 200));
      if (!line.empty() && line[0] != '%') break;
      const auto pieces =
          words(std::string_view(line).substr(std::min(line.size(), line.find_first_not_of('%'))));
      if (pieces.size() < 2 || pieces[0] != keyword) continue;
      *this = ahead;
      return {pieces.begin(), pieces.end()};
    }
    return {};
  }

  [[nodiscard]] std::string place() const {
    return fmt::format("line {}: ", std::max<std::size_t>(number_, 1));
  }
  [[nodiscard]] std::size_t bytes_left() const { return rest_.size(); }
  [[noreturn]] void fail(std::string_view problem) const {
    throw InputError(place() + std::string(problem));
  }

  [[nodiscard]] std::size_t whole(std::string_view word, const char* what, std::size_t least,
                                  std::size_t most) const {
    const auto number = parse_integer<std::size_t>(word.substr(word.starts_with('+') ? 1 : 0));
    if (!number || *number < least || *number > most) {
      fail(fmt::format("{} '{}' is out of range: it must be a whole number from {} to {}", what,
                       word.substr(0, 40), least, most));
    }
    return *number;
  }

  [[nodiscard]] double real(std::string_view word) const {
    const auto value = parse_real(word);
    if (!value) fail(fmt::format("'{}' is not a finite number", word.substr(0, 40)));
    return *value;
  }

  static std::optional<double> parse_real(std::string_view word) {
    if (const auto value = parse_double(word)) return value;
    // Fortran writes 1.5D+03, and 1.5-300 where the exponent has three digits.
    std::string plain = to_lower(word.substr(word.starts_with('+') ? 1 : 0, 400));
    std::ranges::replace(plain, 'd', 'e');
    const auto sign = plain.find_first_of("+-", 1);
    if (sign != std::string::npos && plain[sign - 1] != 'e' && contains(plain, "."))
      plain.insert(sign, "e");
    return parse_double(plain);
  }

 private:
  std::string_view take() {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(rest_.size(), line.size() + 1));
    ++number_;
    return line;
  }

  std::string_view rest_;
  std::size_t number_ = 0;
  std::vector<std::string_view> words_;
};

struct Header {
  bool coordinate;
  bool pattern;
  double mirror;  ///< An entry's image across the diagonal has this factor, or 0 if it has none.
};

Header read_header(const Lines& lines, std::vector<std::string> banner) {
  if (banner.size() == 4) banner.emplace_back("general");
  if (banner.size() != 5 || banner[1] != "matrix") {
    lines.fail("expected '%%MatrixMarket matrix FORMAT FIELD SYMMETRY'");
  }
  const auto require = [&](const std::string& word, const std::vector<std::string>& known) {
    if (std::ranges::find(known, word) != known.end()) return;
    lines.fail(fmt::format("'{}' is not supported; expected one of {}", word, join(known, ", ")));
  };
  require(banner[2], {"coordinate", "array"});
  const bool coordinate = banner[2] == "coordinate";
  require(banner[3], coordinate ? std::vector<std::string>{"real", "double", "integer", "pattern"}
                                : std::vector<std::string>{"real", "double", "integer"});
  require(banner[4], {"general", "symmetric", "hermitian", "skew-symmetric"});
  return {coordinate, banner[3] == "pattern",
          banner[4] == "general"          ? 0.0
          : banner[4] == "skew-symmetric" ? -1.0
                                          : 1.0};
}

/// Reads lines that each have the same number of numbers.
Listing read_table(Lines& lines, Extent extent) {
  Listing listing{.is_table = true};
  auto line = lines.next();
  if (line.empty() && extent == Extent::header) lines.fail(unknown_format);
  if (line.empty()) lines.fail("the file is empty");
  if (!Lines::parse_real(line[0]) && (line.size() > 1 || extent == Extent::header)) {
    lines.fail(unknown_format);
  }
  listing.shape_at = lines.place();
  listing.columns = line.size();
  for (; !line.empty() && extent == Extent::whole; line = lines.next(), ++listing.rows) {
    if (line.size() != listing.columns) {
      lines.fail(fmt::format("expected {}, as in the table's first line, found {}",
                             counted(listing.columns, "number"), line.size()));
    }
    for (Index column = 0; column < line.size(); ++column) {
      listing.entries.push_back(
          {static_cast<Index>(listing.rows), column, lines.real(line[column])});
    }
  }
  return listing;
}

/// AmgX names what follows the entries in a second banner, such as "%%AMGX rhs solution".
struct AmgxHeader {
  bool diagonal = false;
  bool right_hand_side = false;
  bool solution = false;
  std::size_t first_index = 1;
};

AmgxHeader read_amgx_header(Lines& lines) {
  auto keywords = lines.banner("amgx");
  if (keywords.empty()) keywords = lines.banner("nvamg");
  const auto has = [&](const char* word) { return std::ranges::count(keywords, word) > 0; };
  const bool blocks = std::ranges::any_of(
      keywords, [](const std::string& word) { return parse_integer<int>(word) > 1; });
  if (blocks && has("diagonal")) lines.fail("AmgX's separate diagonal of blocks is not supported");
  return {has("diagonal"), has("rhs"), has("solution"), has("base0") ? 0U : 1U};
}

/// Reads the vectors after an AmgX file's entries. The right-hand side and the solution may each
/// start with their length.
void read_amgx_vectors(Lines& lines, const AmgxHeader& amgx, Listing& listing) {
  const std::size_t rows = listing.rows;
  const std::size_t start = amgx.diagonal ? rows : 0;
  const std::size_t vectors = (amgx.right_hand_side ? 1U : 0U) + (amgx.solution ? 1U : 0U);
  if (start + vectors == 0) return;
  std::vector<double> numbers;
  bool starts_with_length = false;
  std::size_t integers = 0;
  for (auto line = lines.next(); !line.empty(); line = lines.next()) {
    for (const std::string_view word : line) {
      if (numbers.size() == start) starts_with_length = vectors > 0 && word == std::to_string(rows);
      if (numbers.size() >= start && word.find_first_of(".eE") == std::string_view::npos)
        ++integers;
      numbers.push_back(lines.real(word));
    }
  }
  const bool has_lengths = starts_with_length && numbers.size() == start + vectors * (rows + 1);
  // A file that lacks its last value has as many numbers as one without lengths. Only the spelling
  // tells them apart: the length is then the one integer among reals.
  if (starts_with_length && integers == 1 && rows > 1 && numbers.size() == start + rows) {
    lines.fail(fmt::format(
        "the vector starts with its length, {0}, and the file ends before its last value; if {0} "
        "is the first value, write it as {0}.0",
        rows));
  }
  if (!has_lengths && numbers.size() != start + vectors * rows) {
    lines.fail(fmt::format("the AmgX header promises {} numbers after the entries, and {} follow",
                           start + vectors * rows, numbers.size()));
  }
  for (Index row = 0; row < start; ++row) listing.entries.push_back({row, row, numbers[row]});
  if (!amgx.right_hand_side) return;
  const double* const first = numbers.data() + start + (has_lengths ? 1 : 0);
  listing.right_hand_side.assign(first, first + rows);
}

/// Reads the line of sizes, and returns how many entries follow.
std::size_t read_shape(Lines& lines, const Header& header, Extent extent, Listing& listing) {
  const auto& line = lines.next();
  if (line.size() != (header.coordinate ? 3 : 2)) {
    lines.fail(header.coordinate ? "expected the numbers of rows, columns and entries"
                                 : "expected the numbers of rows and columns");
  }
  listing.rows = lines.whole(line[0], "the number of rows", 1, max_entries);
  listing.columns = lines.whole(line[1], "the number of columns", 1, max_entries);
  listing.shape_at = lines.place();
  if (header.mirror != 0 && listing.rows != listing.columns)
    lines.fail("a symmetric matrix must be square");

  std::size_t count = listing.rows * listing.columns;
  if (header.mirror != 0)
    count = (header.mirror > 0 ? count + listing.rows : count - listing.rows) / 2;
  if (header.coordinate) count = lines.whole(line[2], "the number of entries", 0, max_entries);
  listing.promised_entries = count;
  if (extent == Extent::whole && count > lines.bytes_left()) {
    lines.fail(fmt::format("the header promises {} entries, but only {} bytes follow", count,
                           lines.bytes_left()));
  }
  return count;
}

}  // namespace

Listing parse_matrix_market(std::string_view text, Extent extent) {
  Lines lines(text);
  auto banner = lines.banner("matrixmarket");
  if (banner.empty()) return read_table(lines, extent);
  const Header header = read_header(lines, std::move(banner));
  const AmgxHeader amgx = read_amgx_header(lines);
  Listing listing;
  const std::size_t count = read_shape(lines, header, extent, listing);
  if (extent == Extent::header) return listing;
  const auto index = [&](std::string_view word, const char* what, std::size_t size) {
    const std::size_t first = amgx.first_index;
    return static_cast<Index>(lines.whole(word, what, first, first + size - 1) - first);
  };

  const std::size_t words_a_line = header.coordinate ? (header.pattern ? 2 : 3) : 1;
  const auto top_of = [&](Index column) {
    return header.mirror == 0 ? 0 : column + (header.mirror < 0 ? 1 : 0);
  };
  Entry entry{top_of(0), 0, 1};
  std::array<bool, 2> triangles{};
  for (std::size_t read = 0; read < count; ++read) {
    const auto& line = lines.next();
    if (line.empty()) {
      lines.fail(fmt::format(
          "the file is truncated: it ends after {} of the {} entries that its header promises",
          read, count));
    }
    if (line.size() != words_a_line)
      lines.fail(
          fmt::format("expected {}, found {}", counted(words_a_line, "number"), line.size()));
    if (header.coordinate) {
      entry.row = index(line[0], "the row index", listing.rows);
      entry.column = index(line[1], "the column index", listing.columns);
    }
    if (!header.pattern) entry.value = lines.real(line.back());
    if (header.coordinate || entry.value != 0) listing.entries.push_back(entry);
    if (header.mirror != 0 && entry.row != entry.column && entry.value != 0) {
      triangles[entry.row < entry.column ? 0 : 1] = true;
      if (triangles[0] && triangles[1]) {
        lines.fail(
            "a symmetric file lists one triangle, and this has both; if it is whole, write "
            "'general' in its first line");
      }
      listing.entries.push_back({entry.column, entry.row, header.mirror * entry.value});
    }
    if (++entry.row == listing.rows) entry.row = top_of(++entry.column);
  }
  read_amgx_vectors(lines, amgx, listing);
  if (!lines.next().empty())
    lines.fail(fmt::format("there are more than the {} entries that the header promises", count));
  return listing;
}

}  // namespace gpuyard::solve
