// The manual and the help, against the program and the tree.

#include <gmock/gmock.h>

#include <set>

#include "base/text.hpp"
#include "support/gpu_doubles.hpp"
#include "support/needs.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

std::set<fs::path> pages() {
  std::set<fs::path> all{source_directory() / "README.md"};
  for (const auto& entry : fs::recursive_directory_iterator(source_directory() / "docs")) {
    if (entry.path().extension() == ".md") all.insert(entry.path());
  }
  return all;
}

std::string text_of(const fs::path& page) {
  return read_user_text(page, 1U << 20U);
}

/// Adds each line that runs gpuyard, with its continuations and without its comment.
void add_commands(std::string_view text, std::vector<std::string>& commands) {
  std::string line;
  for (const auto piece : lines(text)) {
    line += trim(piece.substr(0, piece.find(" # ")));
    if (line.ends_with('\\')) {
      line.pop_back();
      continue;
    }
    if (line.starts_with("$ ")) line.erase(0, 2);
    const bool ours = line.starts_with("gpuyard ") || line.starts_with("sudo gpuyard ");
    if (ours && std::ranges::count(commands, line) == 0) commands.push_back(line);
    line.clear();
  }
}

void add_code_blocks(std::string_view text, std::vector<std::string>& commands) {
  for (auto start = text.find("\n```"); start != std::string_view::npos;) {
    const auto end = text.find("\n```", start + 1);
    add_commands(text.substr(start, end - start), commands);
    start = end == std::string_view::npos ? end : text.find("\n```", end + 1);
  }
}

/// Of a command, and of each one below it.
std::vector<std::string> help_texts(std::vector<std::string> arguments = {}) {
  arguments.emplace_back("--help");
  const std::string help = run_gpuyard(arguments).out;
  std::vector<std::string> all{help};
  const auto list = help.find("Subcommands:\n");
  if (list == std::string::npos) return all;
  for (const auto line : lines(std::string_view(help).substr(list))) {
    if (line.empty()) break;
    if (!line.starts_with("  ") || line.starts_with("   ")) continue;
    arguments.back() = words(line).front();
    std::ranges::move(help_texts(arguments), std::back_inserter(all));
  }
  return all;
}

TEST(Help, EachCommandHasExamplesAndNamesItsValues) {
  const auto all = help_texts();
  EXPECT_GT(all.size(), 25);
  for (const std::string& help : all) {
    if (contains(help, "Subcommands:") || contains(help, "not for use by hand")) continue;
    EXPECT_THAT(help, HasSubstr("Examples:\n"));
    EXPECT_THAT(help, HasSubstr("--json"));
    EXPECT_THAT(help, Not(::testing::ContainsRegex(" (TEXT|U?INT|FLOAT)[ \n]")));
    if (contains(help, "  --root ") && !contains(help, "Usage: gpuyard clocks recover")) {
      EXPECT_THAT(help, HasSubstr("  --deadline "));
    }
  }
}

TEST(Help, AWrongCommandIsAnsweredWithTheRightOnes) {
  const Outcome typo = run_gpuyard({"fleet", "comapre", "results"});
  EXPECT_EQ(typo.status, 2);
  EXPECT_THAT(typo.err, HasSubstr("is not a command; the commands are prove, compare"));
  EXPECT_THAT(run_gpuyard({"--json", "list"}).err, HasSubstr("--json must come after the name"));
  EXPECT_THAT(run_gpuyard({"run", "true", "--size"}).err, HasSubstr("put -- before the command"));
  EXPECT_THAT(run_gpuyard({"report", source_directory() / "tests/fleet/samples/record-1.json"}).err,
              HasSubstr("go to `gpuyard fleet compare`"));
  EXPECT_THAT(run_gpuyard({"help", "fleet", "compare"}).out, HasSubstr("outlier (default: 10)"));
}

TEST(Docs, EveryCommandOfTheManualAndTheHelpRuns) {
  NEEDS_ROOT();
  NEEDS(have_double(Api::hip), "the HIP double");
  std::vector<std::string> commands;
  for (const auto& page : pages()) add_code_blocks(text_of(page), commands);
  for (const std::string& help : help_texts())
    add_commands(help.substr(std::min(help.find("Examples:"), help.size())), commands);
  ASSERT_GT(commands.size(), 50);

  SyntheticNode node;
  std::vector<DoubleGpu> gpus;
  for (const char* pci : {"0000:43:00.0", "0000:63:00.0"}) {
    node.add(AmdCard{.pci = pci});
    gpus.push_back({.pci = pci, .memory_bytes = 16U << 20U});
  }
  const ScratchDirectory directory;
  const Outcome outcome =
      run_program({source_directory() / "tests/system/as-a-reader", build_directory(), node.path(),
                   directory.write("commands", join(commands, "\n") + '\n')},
                  double_variables(gpus));
  ASSERT_EQ(outcome.status, 0) << outcome;

  // A verdict, a refusal to change the machine, or the interruption: all but bad usage and crashes.
  const std::set<std::string_view> fine{"0", "1", "3", "124"};
  std::size_t ran = 0;
  std::string faults;
  bool faulty = false;
  const auto printed = lines(outcome.out);
  for (std::size_t index = 0; index < printed.size(); ++index) {
    const std::string_view line = printed[index];
    if (!line.empty() && !line.starts_with(' ')) {
      ++ran;
      const bool refused =
          index + 1 < printed.size() && contains(printed[index + 1], "GPUYARD_READ_ONLY is set");
      faulty = !fine.contains(words(line).front()) && !refused;
    }
    if (faulty) faults += std::string(line) + '\n';
  }
  EXPECT_EQ(ran, commands.size());
  EXPECT_TRUE(faults.empty()) << faults;
  RecordProperty("transcript", outcome.out);
}

/// As GitHub makes them of headings.
std::set<std::string> anchors_of(const fs::path& page) {
  std::set<std::string> anchors;
  const std::string text = to_lower(text_of(page));
  for (const auto line : lines(text)) {
    if (!line.starts_with('#')) continue;
    std::string anchor(trim(line.substr(line.find(' ') + 1)));
    std::ranges::replace(anchor, ' ', '-');
    std::erase_if(anchor,
                  [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '_'; });
    anchors.insert(anchor);
  }
  return anchors;
}

TEST(Docs, EveryLinkLeadsSomewhere) {
  for (const auto& page : pages()) {
    const std::string text = text_of(page);
    for (auto at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string link = text.substr(at + 2, text.find(')', at) - at - 2);
      if (link.empty() || contains(link, ":") || contains(link, " ")) continue;
      const auto parts = split(link, '#');
      const fs::path target = parts[0].empty() ? page : page.parent_path() / parts[0];
      EXPECT_TRUE(exists(target) &&
                  (parts.size() == 1 || anchors_of(target).contains(std::string(parts[1]))))
          << page << " links to " << link;
    }
  }
}

}  // namespace
}  // namespace gpuyard::testing
