#include "node/snapshot/snapshot.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/file.hpp"
#include "base/finding_json.hpp"
#include "base/text.hpp"
#include "destinations.hpp"
#include "host/tree/archive.hpp"
#include "host_options.hpp"

namespace gpuyard::cli {
namespace {

struct SnapshotArguments {
  HostOptions host;
  node::SnapshotOptions options;
};

/// Every file of a captured host is an input, except an earlier archive that was saved there.
void require_outside_capture(const std::filesystem::path& file,
                             const std::optional<std::string>& root) {
  std::error_code error;
  if (!root || !exists(file, error)) return;
  const auto inside =
      canonical(file, error).lexically_relative(std::filesystem::canonical(*root, error));
  if (error || *inside.begin() == ".." || contains(file.filename().native(), ".tar") ||
      file.extension() == ".zip" || file.extension() == ".tgz") {
    return;
  }
  throw InputError(
      fmt::format("writing '{}' would replace a file of the input '{}'; name another file",
                  file.native(), *root));
}

int run_snapshot(const SnapshotArguments& arguments, const Output& output) {
  const std::string& file = arguments.options.file_name;
  const bool piped = file == "-" || file == "/dev/stdout";
  if (piped && (output.wants_json() || ::isatty(STDOUT_FILENO) != 0)) {
    throw InputError("-o - sends the archive to standard output: redirect that, without --json");
  }
  if (!piped) {
    require_distinct({file}, {arguments.host.location});
    require_outside_capture(file, arguments.host.location);
    require_writable(file, "the snapshot");
    host::require_archive_name(file);
  }
  const auto taken =
      node::take_snapshot(arguments.host.root(), arguments.options, arguments.host.deadline());
  if (!piped) write_user_file(file, taken.archive);
  for (const Absence& reason : taken.unreadable) {
    // Drivers refuse many files that a GPU has no use for.
    if (reason.cause != Absence::Cause::unsupported) Output::warning("not saved: " + reason.detail);
  }
  if (piped) {
    write_all(STDOUT_FILENO, taken.archive, "standard output");
    return 0;
  }
  output.result(
      Json::document({{"file", file},
                      {"bytes", taken.archive.size()},
                      {"gpus", taken.gpus},
                      {"entries", taken.entries},
                      {"anonymized", arguments.options.anonymize},
                      {"unreadable", to_json(taken.unreadable)}}),
      fmt::format("Saved {} in {} ({}). Any command replays it with --root.\n",
                  counted(taken.gpus, "GPU"), printable(file), format_bytes(taken.archive.size())));
  return 0;
}

}  // namespace

namespace commands {

void snapshot(Command& program) {
  Command command = program.add(
      "snapshot", "Save everything that gpuyard reads from this host, to replay it elsewhere",
      "  gpuyard snapshot -o node7.tar.gz\n"
      "  gpuyard snapshot --anonymize -o bug-report.tar.gz\n"
      "  ssh node7 gpuyard snapshot -o - > node7.tar.gz");
  auto& arguments = command.arguments<SnapshotArguments>();
  command
      .option("-o,--out", arguments.options.file_name,
              "The archive: .tar.gz, .tar.xz, .tar.zst, .tar or .zip; - for standard output")
      .value_name("FILE")
      .required();
  command.flag("--anonymize", arguments.options.anonymize,
               "Replace host names, user names, serial numbers and ids");
  arguments.host.declare(command);
  command.on_run([&arguments](const Output& output) { return run_snapshot(arguments, output); });
}

}  // namespace commands
}  // namespace gpuyard::cli
