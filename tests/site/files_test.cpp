// No command loses a file, and none takes a bad archive or gives away a secret.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "host/open_root.hpp"
#include "support/cli.hpp"
#include "support/errors.hpp"
#include "support/places.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Files : public ::testing::Test {
 protected:
  Files() { node_.add(AmdCard{}); }

  /// Runs a shell script in the scratch directory, with gpuyard as $0 and the node as $1.
  [[nodiscard]] Outcome shell(const std::string& script) const {
    return run_program({"sh", "-c", "cd \"$2\"; " + script, build_directory() / "bin/gpuyard",
                        node_.path(), out_.path()});
  }

  SyntheticNode node_;
  ScratchDirectory out_;
};

TEST_F(Files, AnOutputThatIsAnInputIsRefusedByAnyName) {
  ASSERT_EQ(
      shell(R"("$0" snapshot --root "$1" -o in; chmod +x in; ln -s in link; ln in hard)").status,
      0);
  const std::string before = out_.read("in");
  for (const std::string command :
       {"snapshot --root in -o ./in", "snapshot --root in -o link", "cdi --root link -o hard",
        "slurm gres in -o in", "solve in -o link", "solve poisson:3 --rhs in -o in",
        "solve poisson:3 --near-null in -o in", "prove --root in --junit in",
        "prove --root \"$1\" --peaks in --junit hard", "run --root \"$1\" --record in -- ./in",
        "run --root \"$1\" --record in -- cat link", "run --root \"$1\" --record in -- dd if=link",
        "run --root \"$1\" --record in -- cat <in"}) {
    const Outcome outcome = shell("\"$0\" " + command);
    EXPECT_EQ(outcome.status, command.starts_with("run") ? 125 : 2) << command << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("would replace the input")) << command;
    ASSERT_EQ(out_.read("in"), before) << command;
  }
  EXPECT_THAT(shell(R"("$0" prove --root "$1" -o new --junit new/record.json)").err,
              HasSubstr("two outputs"));
}

TEST_F(Files, AnUnwritableOutputIsFoundBeforeTheInputIsRead) {
  for (const std::string command :
       {"solve absent.mtx", "snapshot --root absent", "slurm gres absent"})
    EXPECT_THAT(shell("\"$0\" " + command + " -o no/file").err, HasSubstr("cannot write"))
        << command;
}

TEST_F(Files, ASystemFileIsCopiedFirstAndKeepsItsModeAndLink) {
  permissions(out_.write("real.json", "the site's own"), std::filesystem::perms(0664));
  const Outcome outcome =
      shell(R"(umask 077; ln -s real.json amd.json; "$0" cdi --root "$1" -o amd.json)");
  EXPECT_THAT(outcome.err, HasSubstr("kept as amd.json.before-gpuyard.1"));
  EXPECT_EQ(out_.read("amd.json.before-gpuyard.1"), "the site's own");
  EXPECT_THAT(out_.read("real.json"), HasSubstr("renderD128"));
  EXPECT_EQ(status(out_ / "real.json").permissions(), std::filesystem::perms(0664));

  EXPECT_EQ(shell(R"("$0" cdi --root "$1" -o amd.json)").err, "")
      << "nothing changes, so nothing is copied";
  out_.write("real.json", "edited");
  EXPECT_EQ(shell(R"("$0" cdi --root "$1" -o amd.json)").status, 0);
  EXPECT_EQ(out_.read("amd.json.before-gpuyard.1") + out_.read("amd.json.before-gpuyard.2"),
            "the site's ownedited");
}

TEST_F(Files, UnderReadOnlyNoSystemFileIsWritten) {
  for (const std::string command :
       {"cdi -o new/amd.json", "cdi -o amd.json", "slurm gres -o gres.conf"}) {
    const Outcome outcome = shell(R"(GPUYARD_READ_ONLY=1 "$0" )" + command + R"( --root "$1")");
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("GPUYARD_READ_ONLY"));
  }
  EXPECT_TRUE(std::filesystem::is_empty(out_.path()));
}

TEST_F(Files, DraftsOfTheKilledGoAndThoseInUseStay) {
  const auto left = out_.write(".gpuyard-draft-1-0", "half");
  const auto in_use = out_.write(".gpuyard-draft-1-1", "half");
  const UniqueFd writer(::open(in_use.c_str(), O_WRONLY | O_CLOEXEC));
  ASSERT_EQ(::flock(writer.get(), LOCK_EX), 0);
  ASSERT_EQ(shell(R"("$0" snapshot --root "$1" -o a.tar)").status, 0);
  EXPECT_FALSE(exists(left));
  EXPECT_TRUE(exists(in_use));
}

TEST_F(Files, ASecondRunLeavesTheFirstOnesDirectoryAlone) {
  out_.write("report/record.json", "the first run's");
  const Outcome outcome = shell(R"(flock report "$0" prove --root "$1" -o report)");
  EXPECT_THAT(outcome.err, HasSubstr("another run is writing"));
  EXPECT_EQ(out_.read("report/record.json"), "the first run's");
}

TEST_F(Files, OwnTroubleIsNeverAFailedNode) {
  EXPECT_EQ(shell(R"(trap "" XFSZ; ulimit -f 0; exec "$0" prove --root "$1")").status, 2);
  EXPECT_EQ(shell(R"("$0" doctor --root "$1" >/dev/full)").status, 2);
  EXPECT_EQ(shell(R"("$0" doctor --root "$1" <&- >&- 2>&-)").status, 0);
}

TEST_F(Files, AnArchivesFormatFollowsItsName) {
  const std::string listed =
      run_gpuyard({"list", "--json", "--root", node_.path()}).json()["gpus"].dump();
  for (const auto& [name, magic] : std::map<std::string, std::string>{{"a.ZIP", "PK"},
                                                                      {"a.tgz", "\x1f\x8b"},
                                                                      {"a.txz",
                                                                       "\xfd"
                                                                       "7zXZ"}}) {
    ASSERT_EQ(run_gpuyard({"snapshot", "--root", node_.path(), "-o", out_ / name}).status, 0);
    EXPECT_TRUE(out_.read(name).starts_with(magic)) << name;
    EXPECT_EQ(run_gpuyard({"list", "--json", "--root", out_ / name}).json()["gpus"].dump(), listed);
  }
  EXPECT_EQ(run_gpuyard({"snapshot", "--root", node_.path(), "-o", out_ / "a.7z"}).status, 2);
  EXPECT_THROW(host::open_root(out_ / "a.tgz", Deadline::after(Seconds(0))), Timeout);
}

TEST_F(Files, AGzipFileWithAWrongChecksumIsRefused) {
  ASSERT_EQ(shell(R"(tar cf a.tar -C "$1" .; gzip -k a.tar
                     (head -c 999 a.tar | gzip; tail -c +1000 a.tar | gzip) >members.tgz)")
                .status,
            0);
  EXPECT_EQ(shell(R"("$0" list --root members.tgz)").status, 0);
  std::string bytes = out_.read("a.tar.gz");
  ++bytes[bytes.size() - 8];
  const Outcome outcome = run_gpuyard({"list", "--root", out_.write("bad.tgz", bytes)});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("incorrect data check"));
}

TEST_F(Files, ArchivesThatHideTheirSizeAreRefused) {
  const auto seeds = source_directory() / "tests/fuzz/seeds/node";
  EXPECT_ERROR(Root::open(seeds / "link-with-data.tar.gz"), InputError, "limit of 256 MiB");
  EXPECT_ERROR(Root::open(seeds / "long-name.tar.gz"), InputError, "name is longer");
  EXPECT_ERROR(Root::open(seeds / "link-chain.tar.gz"), InputError, "steps to follow");
}

TEST_F(Files, AnAnonymousSnapshotKeepsOnlyWhatIsKnownToBeHarmless) {
  const std::string uuid = "GPU-01234567-89ab-cdef-0123-456789abcdef";
  node_.add(NvidiaCard{.driver = ""});
  node_.write("/etc/modprobe.d/a.conf",
              "options lnet ip2nets=\"o2ib0 192.0.2.*\"\ninstall nvidia /home/secret/load\n"
              "options nvidia NVreg_ExcludedGpus=" +
                  uuid + " NVreg_TemporaryFilePath=/secret\nblacklist nvidia # secret");
  node_.write("/proc/cmdline",
              "nvidia.NVreg_RegistryDwords=secret nvidia.NVreg_ExcludedGpus=" + uuid);
  node_.write("/etc/os-release", "ID=rocky\nVERSION_ID=9.6\nIMAGE_ID=secret\nPRETTY_NAME=secret");
  node_.write("/etc/modprobe.d/secret.conf", "blacklist nouveau");
  node_.write("/etc/yum.repos.d/secret-mirror.repo", "[secret]");
  node_.write("/etc/cdi/amd.yaml", "kind: amd.com/gpu\nsecret: 1");
  node_.write("/etc/slurm/slurm.conf", "NodeName=secret");
  ASSERT_EQ(
      run_gpuyard({"snapshot", "--anonymize", "--root", node_.path(), "-o", out_ / "a.tar"}).status,
      0);
  for (const std::string& secret : std::vector<std::string>{"secret", "192.0.2", uuid})
    EXPECT_FALSE(contains(out_.read("a.tar"), secret)) << secret;
  EXPECT_THAT(run_gpuyard({"doctor", "--root", out_ / "a.tar"}).out,
              AllOf(HasSubstr("a.conf:4"), HasSubstr("not covered: slurm")));
  EXPECT_THAT(run_gpuyard({"list", "--json", "--root", out_ / "a.tar"}).out,
              HasSubstr("rocky 9.6"));
}

TEST_F(Files, ASnapshotReplacesNoFileOfTheCaptureThatItReads) {
  node_.add(NvidiaCard{});
  const auto save = [&](const char* path) {
    return run_gpuyard({"snapshot", "--root", node_.path(), "-o", node_.on_disk(path)}).status;
  };
  EXPECT_EQ(save("/proc/sys/kernel/hostname"), 2);
  EXPECT_EQ(node_.root().text("/proc/sys/kernel/hostname").value_or(""), "node1");
  EXPECT_EQ(save("/node.tar"), 0);
  EXPECT_EQ(save("/node.tar"), 0);
}

TEST_F(Files, DoctorNoticesASpecOfOtherPartitionsOrAnotherDriver) {
  SyntheticNode before;
  SyntheticNode after;
  for (int card = 0; card < 2; ++card) {
    before.add(mi300x("SPX"));
    after.add(mi300x("DPX"));
  }
  const auto doctor = [](const std::string& root) {
    return run_gpuyard({"doctor", "--root", root}).out;
  };
  const std::string spec = run_gpuyard({"cdi", "--root", before.path()}).out;
  before.write("/etc/cdi/amd.json", spec);
  after.write("/etc/cdi/amd.json", spec);
  EXPECT_THAT(doctor(before.path()), Not(HasSubstr("cdi-stale")));
  EXPECT_THAT(doctor(after.path()),
              AllOf(HasSubstr("cdi-stale"), HasSubstr("sudo gpuyard cdi -o /etc/cdi/amd.json")));
  ASSERT_EQ(run_gpuyard({"snapshot", "--root", after.path(), "-o", out_ / "a.tar"}).status, 0);
  EXPECT_EQ(doctor(out_ / "a.tar"), doctor(after.path()));

  node_.add(NvidiaCard{});
  const std::string start =
      "kind: nvidia.com/gpu\nlink: libcuda.so.1::/lib/libcuda.so\nhostPath: /lib/libcuda.so.";
  node_.write("/run/cdi/nvidia.yaml", start + "580.82.07");
  EXPECT_THAT(doctor(node_.path()), Not(HasSubstr("cdi-stale")));
  node_.write("/run/cdi/nvidia.yaml", start + "570.86.15");
  EXPECT_THAT(doctor(node_.path()), HasSubstr("--output=/run/cdi/nvidia.yaml"));
}

TEST_F(Files, DoctorPrintsAFindingOnceAndMonitorShowsItBesideTheGpu) {
  for (int card = 0; card < 2; ++card)
    node_.write(node_.add(AmdCard{}) + "/ras/umc_err_count", "ue: 3\nce: 0");
  const std::string report = run_gpuyard({"doctor", "--root", node_.path()}).out;
  EXPECT_THAT(report, ::testing::ContainsRegex("error: ecc-errors  0000:..:00.0  0000:..:00.0\n"));
  EXPECT_EQ(report.find("error: ecc-errors"), report.rfind("error: ecc-errors"));
  EXPECT_THAT(
      run_gpuyard({"monitor", "--count", "1", "--root", node_.path()}).out,
      AllOf(HasSubstr("core MHz"),
            ::testing::ContainsRegex("\n 2 0000:..:00.0 [^\n]*MI210[^\n]* FAIL [^\n]*ecc-errors")));
  EXPECT_EQ(
      run_gpuyard({"doctor", "--root", node_.path(), "--skip", "ecc-errors,gpu-left-out"}).status,
      0);
  EXPECT_EQ(run_gpuyard({"doctor", "--root", node_.path(), "--skip", "ecc-error"}).status, 2);
}

}  // namespace
}  // namespace gpuyard::testing
