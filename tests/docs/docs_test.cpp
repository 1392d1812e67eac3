// The manual and the help, against the program and the tree. With GPUYARD_UPDATE_DOCS=1, the test
// writes each output that has changed into its page.

#include <fnmatch.h>
#include <gmock/gmock.h>

#include <ranges>

#include "base/file.hpp"
#include "base/text.hpp"
#include "docs/reader.hpp"

namespace gpuyard::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

std::string text_of(const fs::path& page) {
  return read_user_text(page, 1U << 20U);
}

TEST(Help, EachCommandHasExamplesAndNamesItsValues) {
  const auto all = help_texts();
  EXPECT_GT(all.size(), 25);
  for (const std::string& help : all) {
    if (contains(help, "Subcommands:") || contains(help, "not for use by hand")) continue;
    EXPECT_THAT(help, HasSubstr("Examples:\n"));
    EXPECT_THAT(help, HasSubstr("--json"));
    for (const auto line : lines(help)) {
      if (line.starts_with("  -") || line.starts_with("        ")) {
        EXPECT_LE(line.size(), 100) << line;
      }
    }
    EXPECT_THAT(help, Not(::testing::ContainsRegex(" (TEXT|U?INT|FLOAT)[ \n]")));
    if (contains(help, "  --root ") && !contains(help, "Usage: gpuyard clocks recover")) {
      EXPECT_THAT(help, HasSubstr("  --deadline "));
    }
  }
}

TEST(Help, AWrongCommandIsAnsweredWithTheRightOnes) {
  const Outcome typo = run_gpuyard({"fleet", "comapre", "results"});
  EXPECT_EQ(typo.status, 2);
  EXPECT_THAT(typo.err,
              HasSubstr("'gpuyard fleet comapre' is not a command; the commands are prove,"));
  EXPECT_THAT(run_gpuyard({"--json", "list"}).err, HasSubstr("--json must come after the name"));
  EXPECT_THAT(run_gpuyard({"run", "true", "--size"}).err, HasSubstr("put -- before the command"));
  EXPECT_THAT(run_gpuyard({"report", source_directory() / "tests/fleet/samples/record-1.json"}).err,
              HasSubstr("go to `gpuyard fleet compare`"));
  EXPECT_THAT(run_gpuyard({"help", "fleet", "prove"}).out, HasSubstr("at once (default: 256)"));
}

/// An Obstacle is why a command cannot succeed on the test's system, and how it must end there.
struct Obstacle {
  const char* command;  ///< This is a shell pattern.
  int status;
  const char* message;
};

constexpr auto obstacles = std::to_array<Obstacle>({
    {"* setup --apply*", 1, "GPUYARD_READ_ONLY is set"},
    {"* setup --undo", 1, "GPUYARD_READ_ONLY is set"},
    {"* fleet prove --slurm *", 3, "sinfo failed"},
    {"* fleet prove --kubernetes *", 3, "no Kubernetes cluster is configured"},
    {"* --etcd-endpoints *", 3, "cannot use etcd"},
    {"* --check rdma-loopback", 3, "None of the chosen checks could run"},
    {"* --check rdma-loopback --nic *", 3, "is not an active RDMA port"},
    {"* --expect-gpus 8*", 1, "the node has 2 GPUs, and should have 8"},
});

/// Returns the examples that show their output, and then each other command once.
std::vector<Example> all_examples() {
  std::vector<Example> all;
  for (const auto& page : manual_pages()) {
    for (Example& example : examples_in_page(text_of(page))) all.emplace_back(example).page = page;
  }
  for (const std::string& help : help_texts())
    std::ranges::move(examples_in_help(help), std::back_inserter(all));
  std::ranges::stable_partition(all, &Example::shows_output);
  // The other examples are of GPUs that are not partitioned.
  std::ranges::stable_partition(all, [](const Example& example) {
    return example.shows_output || !contains(example.command, "gpuyard partition -");
  });
  std::set<std::pair<std::string, int>> seen;
  std::erase_if(all, [&](const Example& example) {
    return !seen.emplace(example.command, example.status).second && !example.shows_output;
  });
  return all;
}

void replace_output(const Example& example, const std::string& printed) {
  const std::string page = text_of(example.page);
  std::string updated;
  for (std::size_t index = 0; const auto line : lines(page)) {
    if (index == example.output_line) updated += printed;
    if (index < example.output_line || index >= example.output_line + example.output.size())
      updated.append(line).append("\n");
    ++index;
  }
  replace_file(example.page, std::string(trim(updated)) + '\n');
}

TEST(Docs, EveryCommandEndsWithItsStatusAndPrintsWhatIsShown) {
  NEEDS_READER();
  const std::vector<Example> examples = all_examples();
  ASSERT_GT(std::ranges::count(examples, true, &Example::shows_output), 30);
  const std::vector<Outcome> outcomes = type_as_a_reader(examples);
  std::set<const Obstacle*> met;
  // A page is updated from its end, so that the line numbers of the earlier examples stay right.
  for (std::size_t index = examples.size(); index-- > 0;) {
    const Example& example = examples[index];
    const auto& [status, printed, unused] = outcomes[index];
    const std::string context =
        example.page.filename().native() + ": " + example.command + "\nprinted:\n" + printed;
    const auto* obstacle = std::ranges::find_if(obstacles, [&](const Obstacle& one) {
      return !example.shows_output && ::fnmatch(one.command, example.command.c_str(), 0) == 0;
    });
    if (obstacle != obstacles.end()) {
      met.insert(obstacle);
      EXPECT_TRUE(status == obstacle->status && contains(printed, obstacle->message))
          << "status " << status << " in " << context;
      continue;
    }
    EXPECT_EQ(status, example.status) << context;
    if (!example.shows_output || is_output_of(example, printed)) continue;
    if (environment_flag("GPUYARD_UPDATE_DOCS")) {
      replace_output(example, printed);
    } else {
      ADD_FAILURE() << "the output differs in " << context;
    }
  }
  EXPECT_EQ(met.size(), obstacles.size()) << "an obstacle matches no command";
}

TEST(Docs, ATranscriptMatchesOnlyItsOwnOutput) {
  const auto examples = examples_in_page(
      "<!-- numbers vary -->\n```console\n$ a \\\n  b  # exits with 3\nrate  1.5\n...\nPASS: ... "
      "ok\n"
      "```\n```sh\ngpuyard list\nother\n```\n```console\n$ c\n1 GPU\n```\n");
  ASSERT_EQ(examples.size(), 3);
  EXPECT_EQ(examples[0].command, "a b");
  EXPECT_EQ(examples[0].status, 3);
  EXPECT_TRUE(is_output_of(examples[0], "rate 120\nx\ny\nPASS: all ok\n"));
  EXPECT_FALSE(is_output_of(examples[0], "rate 120\nFAIL: all ok\n"));
  EXPECT_FALSE(is_output_of(examples[0], "rate -\nPASS: all ok\n"));
  EXPECT_FALSE(examples[1].shows_output);
  EXPECT_TRUE(is_output_of(examples[2], "1 GPU\n"));
  EXPECT_FALSE(is_output_of(examples[2], "2 GPU\n"));
  EXPECT_FALSE(is_output_of(examples[2], "1 GPU\nand more\n"));
}

TEST(Docs, TheSyntheticExamplesAreWhatTheirGeneratorWrites) {
  const ScratchDirectory fresh;
  const Outcome made = run_program({build_directory() / "bin/make_examples", fresh.path()});
  ASSERT_EQ(made.status, 0) << made;
  const fs::path shipped = source_directory() / "examples/synthetic";
  for (const char* node : {"healthy", "dead-nvlink", "memory-errors", "nic-down"}) {
    const std::string file = std::string(node) + ".tar.gz";
    EXPECT_EQ(run_gpuyard({"doctor", "--root", shipped / file}).out,
              run_gpuyard({"doctor", "--root", fresh / file}).out);
  }
  EXPECT_EQ(run_gpuyard({"fleet", "compare", shipped / "fleet"}).out,
            run_gpuyard({"fleet", "compare", fresh / "fleet"}).out);
}

TEST(Docs, TheSiteListsEveryPage) {
  const std::string navigation = text_of(source_directory() / "mkdocs.yml");
  for (const fs::path& page : manual_pages())
    EXPECT_THAT(navigation, HasSubstr(page.lexically_relative(source_directory()).native()));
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
  for (const auto& page : manual_pages()) {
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
