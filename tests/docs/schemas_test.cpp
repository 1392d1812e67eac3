// The JSON Schemas of docs/schemas, against what the program writes now and what 0.1.0 wrote.

#include <gmock/gmock.h>

#include "docs/reader.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* python = "/usr/bin/python3";

Outcome validate(const std::string& schema, const std::vector<std::string>& files) {
  std::vector<std::string> argv{python, source_directory() / "tests/docs/validate.py",
                                source_directory() / "docs/schemas" / (schema + ".schema.json")};
  argv.insert(argv.end(), files.begin(), files.end());
  return run_program(argv);
}

class Schemas : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS(std::filesystem::exists(python) &&
              run_program({python, "-c", "import jsonschema"}).status == 0,
          "python3-jsonschema");
  }

  ScratchDirectory directory_;
};

TEST_F(Schemas, DescribeEveryFieldThatTheProgramWrites) {
  NEEDS_READER();
  const std::string wrong_gpu = "given: GPU 1 computes wrongly";
  const std::vector<std::tuple<std::string, std::string, std::string>> documents{
      {"inventory", "gpuyard list --json", ""},
      {"inventory", "gpuyard list --json --root examples/synthetic/dead-nvlink.tar.gz", ""},
      {"diagnosis", "gpuyard doctor --json", ""},
      {"diagnosis", "gpuyard doctor --json --root examples/synthetic/nic-down.tar.gz", ""},
      {"diagnosis", "gpuyard doctor --json", "given: no GPU"},
      {"prove-record", "gpuyard prove --json --level smoke --lock 1500", wrong_gpu},
      {"prove-record", "gpuyard prove --json --root examples/synthetic/memory-errors.tar.gz", ""},
      {"run-record", "gpuyard run --json --lock 2000 -- ./benchmark", ""},
      {"run-record", "gpuyard run --json -- true", "given: no GPU"},
      {"fleet-comparison", "gpuyard fleet compare --json examples/synthetic/fleet", ""},
      {"fleet-plan",
       "gpuyard fleet prove --slurm --nodes node7 --wait 1 -o drained >&2; cat drained/plan.json",
       "given: a drained node"},
      {"prove-record", "cat drained/nodes/node7/record.json", ""},
      {"diagnosis", "gpuyard slurm check gres.conf --json", ""},
      {"snapshot", "tar -xzOf node7.tar.gz gpuyard/snapshot.json", ""},
      {"lock-journal",
       "gpuyard clocks lock 1500 --gpus 0 >&2; cat $(grep -rl writing /run/gpuyard)", ""}};
  std::vector<Example> examples;
  examples.reserve(documents.size());
  for (const auto& [schema, command, setting] : documents) {
    examples.push_back(
        {.command = "{ " + command + "; } 2>/dev/null", .shows_output = true, .setting = setting});
  }
  const auto outcomes = type_as_a_reader(examples);
  for (std::size_t index = 0; const auto& [schema, command, setting] : documents) {
    const Outcome checked = validate(schema, {directory_.write("it.json", outcomes[index++].out)});
    EXPECT_EQ(checked.status, 0) << command << '\n' << checked;
  }
}

TEST_F(Schemas, AcceptTheStoredFilesOfTheFirstReleaseAndThePeaks) {
  for (const auto& [schema, file] : std::vector<std::pair<std::string, std::string>>{
           {"inventory", "tests/records/samples/snapshot-list.json"},
           {"prove-record", "tests/records/samples/prove.json"},
           {"prove-record", "examples/synthetic/fleet/gpu07.json"},
           {"run-record", "tests/records/samples/run.json"},
           {"lock-journal", "tests/records/samples/journal-amd.json"},
           {"lock-journal", "tests/records/samples/journal-nvidia.json"},
           {"fleet-link", "tests/fleet/samples/link-1.json"},
           {"peaks", "src/prove/peaks.json"}}) {
    const Outcome checked = validate(schema, {source_directory() / file});
    EXPECT_EQ(checked.status, 0) << file << '\n' << checked;
  }
}

TEST_F(Schemas, RefuseAWrongValueAMissingFieldAndAFieldThatIsNotDescribed) {
  const Outcome checked =
      validate("prove-record",
               {directory_.write("bad.json",
                                 R"({"schema": 1, "verdict": "fine", "checks": [], "new": 1})")});
  EXPECT_EQ(checked.status, 1);
  for (const char* text : {"'fine' is not one of", "'host' is a required", "'new' was unexpected"})
    EXPECT_THAT(checked.out, HasSubstr(text));
}

}  // namespace
}  // namespace gpuyard::testing
