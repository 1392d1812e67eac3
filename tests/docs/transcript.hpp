#pragma once

// The manual shows commands in two kinds of code block. In a `console` block, a line that starts
// with "$ " is a command, and the lines after it are its output. In any other block, a line that
// starts with "gpuyard" is a command whose output is not shown. CONTRIBUTING.md has the details.

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace gpuyard::testing {

struct Example {
  std::string command;  ///< The text has no comment, and its continued lines are joined.
  int status = 0;       ///< A comment such as "# exits with 1" sets this.
  bool shows_output = false;
  std::vector<std::string> output;
  std::size_t output_line = 0;  ///< This is the index, in its page, of the first line of output.
  /// This is the HTML comment before the block, such as "given: no GPU; numbers vary".
  std::string setting;
  std::filesystem::path page;
};

/// Returns every Markdown file that a reader may open.
std::set<std::filesystem::path> manual_pages();

std::vector<Example> examples_in_page(std::string_view markdown);
std::vector<Example> examples_in_help(std::string_view help);

/// Returns whether `printed` is the example's output. In that, "..." stands for any text within a
/// line, and a line of its own for any number of lines. Where the setting says "numbers vary", all
/// numbers are alike, and so are all runs of spaces.
bool is_output_of(const Example& example, std::string_view printed);

}  // namespace gpuyard::testing
