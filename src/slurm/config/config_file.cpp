#include "slurm/config/config_file.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/parse.hpp"

namespace gpuyard::slurm {
namespace {

constexpr std::string_view blanks = " \t\v\f\r";
constexpr auto none = std::string_view::npos;

/// A statement's text, and where each of the lines that make it up starts in that text.
struct JoinedLine {
  std::string text;
  std::vector<std::pair<std::size_t, unsigned>> starts;

  [[nodiscard]] Place place_of(const std::string& file, std::size_t offset) const {
    const auto part = std::ranges::upper_bound(starts, std::pair(offset, ~0U)) - 1;
    return {file, part->second, static_cast<unsigned>(offset - part->first + 1)};
  }
};

/// Where the comment starts: at the first '#' that no backslash escapes.
std::size_t comment_start(std::string_view line) {
  for (std::size_t index = 0; index < line.size(); ++index) {
    if (line[index] == '#') return index;
    if (line[index] == '\\') ++index;
  }
  return line.size();
}

/// Takes off the backslash that continues a line, and says whether there was one.
bool take_continuation(std::string_view& line) {
  const std::string_view content = line.substr(0, line.find_last_not_of(blanks) + 1);
  const std::size_t backslashes = content.size() - (content.find_last_not_of('\\') + 1);
  if (backslashes % 2 == 0) return false;
  line = content.substr(0, content.size() - 1);
  return true;
}

/// Reads "key = value", "key="two words"" or a stray word at `start`, and moves past it.
Setting take_setting(std::string_view text, std::size_t& start) {
  const std::string_view rest = text.substr(start);
  const auto key_end = std::min(rest.find_first_of(" \t\v\f\r="), rest.size());
  const auto sign = rest.find_first_not_of(blanks, key_end);
  const auto value =
      sign != none && rest[sign] == '=' ? rest.find_first_not_of(blanks, sign + 1) : none;
  if (key_end == 0 || value == none) {
    const std::string_view word = rest.substr(0, rest.find_first_of(blanks));
    start += word.size();
    return {"", std::string(word)};
  }
  const auto quote = rest[value] == '"' ? rest.find('"', value + 1) : none;
  const auto end =
      quote != none ? quote + 1 : std::min(rest.find_first_of(blanks, value), rest.size());
  start += end;
  return {to_lower(rest.substr(0, key_end)),
          std::string(quote != none ? rest.substr(value + 1, quote - value - 1)
                                    : rest.substr(value, end - value))};
}

class ConfigReader {
 public:
  ConfigReader(const Source& source, const std::string& path, std::string cluster)
      : source_(source), cluster_(std::move(cluster)), config_{.path = path} {}

  ConfigFile read() {
    read_one(config_.path);
    return std::move(config_);
  }

 private:
  std::string load(const std::string& path) {
    if (++files_read_ > max_included_files) {
      throw InputError(fmt::format("{} includes more than the limit of {} files", config_.path,
                                   max_included_files));
    }
    const auto bytes = source_ ? source_->read(path) : read_file(path, max_config_bytes);
    if (!bytes)
      throw InputError(fmt::format("{}cannot read {}", included_from_, bytes.absence().detail));
    bytes_read_ += bytes->size();
    if (bytes_read_ > max_config_bytes) {
      throw InputError(fmt::format("{} and its includes exceed the limit of {}", config_.path,
                                   format_bytes(max_config_bytes)));
    }
    note_encoding(path, *bytes);
    // Slurm reads no setting from a UTF-16 file, and the finding above says so.
    return is_utf16(*bytes) ? "" : normalize_text(*bytes);
  }

  void note_encoding(const std::string& path, std::string_view bytes) {
    const auto note = [&](const char* id, const char* evidence, const std::string& command) {
      config_.findings.push_back(
          finding_at({path}, id, Severity::error, evidence,
                     "Slurm cannot parse the file, and its daemons do not start.", command));
    };
    if (bytes.starts_with("\xef\xbb\xbf")) {
      note("byte-order-mark", "the file starts with a byte-order mark",
           "Save it as UTF-8 without one, or run dos2unix on it.");
    } else if (is_utf16(bytes)) {
      note("byte-order-mark", "the file is UTF-16, with a byte-order mark",
           "Save it as UTF-8 without one, or run dos2unix on it.");
    } else if (contains(bytes, "\r") && !contains(bytes, "\n")) {
      note("line-ends", "its lines end in a carriage return alone", "Run mac2unix on it.");
    } else if (bytes.find('\0') != none) {
      throw InputError(path + " is not a text file: it holds NUL bytes");
    }
  }

  void read_one(const std::string& path) {
    std::error_code ignored;
    const std::string identity = source_
                                     ? source_->resolve(path).value_or(path)
                                     : std::filesystem::weakly_canonical(path, ignored).native();
    if (std::ranges::count(open_, identity) > 0) {
      throw InputError(fmt::format("{}include loop: {} includes itself", included_from_, path));
    }
    if (open_.size() >= max_include_depth) {
      throw InputError(fmt::format("{}includes nest deeper than the limit of {}", included_from_,
                                   max_include_depth));
    }
    open_.push_back(identity);
    const std::string text = load(path);
    JoinedLine joined;
    unsigned number = 0;
    for (auto line : lines(text)) {
      const std::size_t comment = comment_start(line);
      if (comment < line.size()) config_.comments.emplace_back(trim(line.substr(comment)));
      line = line.substr(0, comment);
      const bool continued = take_continuation(line);
      joined.starts.emplace_back(joined.text.size(), ++number);
      joined.text += line;
      if (!continued) parse(path, std::exchange(joined, {}));
    }
    parse(path, std::move(joined));
    open_.pop_back();
  }

  /// Text that was pasted from a web page has these, and they look like any other space.
  void replace_no_break_spaces(const std::string& path, JoinedLine& line) {
    constexpr std::string_view no_break = "\xc2\xa0";
    const auto first = line.text.find(no_break);
    if (first == none) return;
    const Place place = line.place_of(path, first);
    config_.findings.push_back(
        finding_at(place, "syntax", Severity::error,
                   fmt::format("column {} holds a no-break space", place.column),
                   "Slurm reads it as part of a word.", "Type a plain space there."));
    for (auto at = first; at != none; at = line.text.find(no_break, at))
      line.text[at] = line.text[at + 1] = ' ';
  }

  void parse(const std::string& path, JoinedLine line) {
    replace_no_break_spaces(path, line);
    Statement statement;
    for (auto start = line.text.find_first_not_of(blanks); start != none;
         start = line.text.find_first_not_of(blanks, start)) {
      const Place place = line.place_of(path, start);
      statement.settings.push_back(take_setting(line.text, start));
      statement.settings.back().place = place;
    }
    const auto& settings = statement.settings;
    if (settings.size() == 2 && settings[0].key.empty() &&
        to_lower(settings[0].value) == "include") {
      return include(settings[1].value, settings[0].place);
    }
    if (const Setting* cluster = statement.find("clustername")) cluster_ = to_lower(cluster->value);
    if (!settings.empty()) config_.statements.push_back(std::move(statement));
  }

  /// A relative path starts from the first file's directory, however deep the Include.
  void include(std::string name, const Place& place) {
    if (const auto mark = name.find("%c"); mark != none && !cluster_.empty())
      name.replace(mark, 2, cluster_);
    const auto path = std::filesystem::path(config_.path).parent_path() / name;
    if (contains(path.filename().native(), "*")) {
      config_.findings.push_back(finding_at(
          place, "include-wildcard", Severity::warning,
          fmt::format("Include {} has a wildcard", name),
          "Only recent releases of Slurm expand it. Older ones, such as 22.05, reject the line.",
          "Give each file an Include line of its own."));
    }
    for (const auto& file : matches(path)) {
      included_from_ = fmt::format("{}:{}: ", place.file, place.line);
      std::error_code ignored;
      if (!source_ && exists(file, ignored) && !is_regular_file(file, ignored)) {
        throw InputError(fmt::format("{}{} is not a regular file", included_from_, file.native()));
      }
      read_one(file);
    }
  }

  /// Recent releases of Slurm take a '*' in the file's name.
  [[nodiscard]] std::vector<std::filesystem::path> matches(
      const std::filesystem::path& path) const {
    if (!contains(path.filename().native(), "*")) return {path};
    std::error_code ignored;
    const auto directory = source_ ? path.parent_path() : absolute(path, ignored).parent_path();
    std::vector<std::filesystem::path> files;
    for (const auto& name : host::names_in(source_.value_or(Root::live()), directory.native())) {
      if (::fnmatch(path.filename().c_str(), name.c_str(), FNM_PERIOD) == 0)
        files.push_back(path.parent_path() / name);
    }
    std::ranges::sort(files);
    return files;
  }

  const Source& source_;
  std::string cluster_;
  ConfigFile config_;
  std::vector<std::string> open_;
  std::string included_from_;
  std::size_t files_read_ = 0;
  std::size_t bytes_read_ = 0;
};

}  // namespace

const Setting* Statement::find(std::string_view key) const {
  const auto found = std::find_if(settings.rbegin(), settings.rend(),
                                  [&](const Setting& one) { return one.key == key; });
  return found == settings.rend() ? nullptr : &*found;
}

std::string Statement::value(std::string_view key) const {
  const Setting* setting = find(key);
  return setting != nullptr ? setting->value : "";
}

bool file_exists(const Source& source, const std::string& path) {
  std::error_code ignored;
  return source ? source->exists(path) : std::filesystem::exists(path, ignored);
}

ConfigFile read_config(const Source& source, const std::string& path, std::string cluster) {
  return ConfigReader(source, path, std::move(cluster)).read();
}

Finding finding_at(const Place& place, std::string id, Severity severity, std::string evidence,
                   std::string consequence, std::string fix) {
  return {std::move(id),
          severity,
          std::nullopt,
          place.file,
          place.line,
          std::move(evidence),
          std::move(consequence),
          std::move(fix)};
}

}  // namespace gpuyard::slurm
