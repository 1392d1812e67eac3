// The packages and the README's first command, on a system that has nothing else.

#include <gmock/gmock.h>

#include "support/cli.hpp"
#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class FreshDebian : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_ROOT();
    NEEDS_PROGRAM("debootstrap");
  }

  /// `outside` runs first, in the checkout, and puts what `inside` needs into "$0".
  Outcome run(const std::string& outside, const std::string& inside) const {
    const auto [status, out, err] =
        capture({.argv = {"bash", "-ec", outside + "\ntests/system/fresh-debian \"$0\" \"$1\"",
                          directory_.path(), inside},
                 .directory = source_directory()},
                Deadline::after(Seconds(7000)));
    return {status.shell_code(), out,
            err.substr(err.size() - std::min<std::size_t>(err.size(), 4000))};
  }

  ScratchDirectory directory_;
};

TEST_F(FreshDebian, TheDebInstallsProvesAndLeavesNothingBehind) {
  const Outcome outcome =
      run(R"(scripts/package deb >&2; cp build/packages/gpuyard_*.deb "$0")", R"(
    apt-get update -qq; apt-get install -y -qq ./gpuyard_*.deb >&2
    gpuyard prove --allow-cpu
    (cd /usr/share/doc/gpuyard; gpuyard doctor --root examples/synthetic/dead-nvlink.tar.gz) || echo "status $?"
    gpuyard run -- true
    gpuyard solve poisson:20
    gpuyard transfer bench --max-block-size 4K --check-consistency
    apt-get purge -y -qq gpuyard >&2
    echo left: $(find /usr /etc -name '*gpuyard*' | wc -l))");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("checks passed on the CPU device"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("error: nvlink-down"), HasSubstr("status 1\n")));
  EXPECT_THAT(outcome.out, HasSubstr("left: 0"));
}

TEST_F(FreshDebian, TheTarballAndTheRpmsFilesRunWithOnlyTheSystemsLibcrypto) {
  NEEDS_PROGRAM("micromamba");
  const Outcome outcome = run(R"(
    scripts/package portable >&2
    mkdir "$0/rpm" "$0/tarball"
    rpm2archive - <build/packages/gpuyard-*.rpm | tar -xz -C "$0/rpm"
    tar -xf build/packages/gpuyard-*.tar.gz --strip-components 1 -C "$0/tarball"
    scripts/lib/check-portable.sh "$0"
    ! scripts/lib/check-portable.sh build/release/bin 2>/dev/null || echo "it passes anything")",
                              R"(
    apt-get update -qq; apt-get install -y -qq libssl3 >&2
    tarball/bin/gpuyard snapshot -o node.tar.zst
    rpm/usr/bin/gpuyard list --root node.tar.zst --json >/dev/null
    apt-get install -y -qq --no-install-recommends ocl-icd-libopencl1 pocl-opencl-icd >&2
    tarball/bin/gpuyard prove --allow-cpu --level burn-in --duration 1
    rpm/usr/bin/gpuyard solve poisson:20 --device cpu)");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("need no more than Rocky 9 has"));
  EXPECT_THAT(outcome.out, ::testing::Not(HasSubstr("it passes anything")));
  EXPECT_THAT(outcome.out, HasSubstr("checks passed on the CPU device"));
}

constexpr const char* use_the_python_package = R"(
    cd /tmp
    /mnt/venv/bin/gpuyard prove --allow-cpu
    /mnt/venv/bin/python -c 'import gpuyard, gpuyard.transfer; print("imported", gpuyard.doctor()["verdict"])')";

TEST_F(FreshDebian, TheWheelInstallsWithNoCompilerAndProves) {
  NEEDS_PROGRAM("micromamba");
  const Outcome outcome =
      run(R"(PYTHON=/usr/bin/python3 scripts/build-wheel "$0" >&2)", std::string(R"(
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends python3-venv ocl-icd-libopencl1 pocl-opencl-icd >&2
    python3 -m venv venv
    venv/bin/pip install --no-index gpuyard-*.whl >&2)") + use_the_python_package);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("checks passed on the CPU device"), HasSubstr("imported")));
}

// The commands are the manual's own. pip gets the last commit, and not the working tree.
TEST_F(FreshDebian, PipInstallsFromAGitUrlAndProves) {
  const Outcome outcome = run(R"(
    git clone -q --bare . "$0/gpuyard.git"
    sed -n '/^sudo apt install git/,/^venv.bin.pip/p' docs/install.md >"$0/steps")",
                              std::string(R"(
    apt-get update -qq
    sudo() { "$@" -y -qq --no-install-recommends ca-certificates; }
    URL=file:///mnt/gpuyard.git
    . ./steps >&2)") + use_the_python_package);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("checks passed on the CPU device"), HasSubstr("imported")));
}

constexpr const char* copy_the_checkout = R"(git ls-files -z | xargs -0 cp -P --parents -t "$0")";

TEST_F(FreshDebian, ScriptsRunProvesTheNode) {
  const Outcome outcome = run(copy_the_checkout, "scripts/run");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("checks passed on the CPU device"));
}

// Those that make namespaces and cgroups of their own cannot in a chroot.
TEST_F(FreshDebian, ScriptsTestBuildsEverythingAndPassesTheUnitTests) {
  const Outcome outcome = run(copy_the_checkout, "scripts/test");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("100% tests passed"));
}

Outcome in_the_checkout(const std::string& commands) {
  const auto [status, out, err] =
      capture({.argv = {"bash", "-ec", commands}, .directory = source_directory()},
              Deadline::after(Seconds(7000)));
  return {status.shell_code(), out,
          err.substr(err.size() - std::min<std::size_t>(err.size(), 4000))};
}

TEST(Rocky9, TheRpmsProgramRunsOnItsGlibc) {
  NEEDS_ROOT();
  NEEDS_PROGRAM("micromamba");
  const Outcome outcome = in_the_checkout(R"(
    scripts/package portable >&2
    tests/system/on-rocky-glibc build/packages/gpuyard-*.rpm)");
  EXPECT_EQ(outcome.status, 0) << outcome;
  for (const char* text :
       {"release version 2.34", "error: nvlink-down", "2 of 12 nodes failed", "Block Size"})
    EXPECT_THAT(outcome.out, HasSubstr(text));
}

TEST(Aarch64, ListAndDoctorSayUnderQemuWhatTheySayHere) {
  NEEDS_PROGRAM("qemu-aarch64");
  NEEDS(exists(tool_directory("aarch64")), "`scripts/install cross`");
  const Outcome built = in_the_checkout(R"(
    cmake --preset aarch64 >&2
    cmake --build build/aarch64 --target gpuyard >&2
    file build/aarch64/bin/gpuyard)");
  ASSERT_THAT(built.out, HasSubstr("ARM aarch64")) << built;

  // The kernel cannot start the helper by itself, so a script in its place hands it to QEMU.
  const ScratchDirectory prefix;
  const std::string programs = source_directory() / "build/aarch64";
  const std::string sysroot = tool_directory("aarch64");
  create_directories(prefix / "bin");
  std::filesystem::copy_file(programs + "/bin/gpuyard", prefix / "bin/gpuyard");
  permissions(
      prefix.write("libexec/gpuyard-helper", "#!/bin/sh\nexec qemu-aarch64 -L '" + sysroot + "' '" +
                                                 programs + "/libexec/gpuyard-helper' \"$@\"\n"),
      std::filesystem::perms::owner_all);

  std::vector<std::filesystem::path> captures;
  for (const auto& directory :
       {source_directory() / "examples/synthetic", corpus_directory() / "machines"}) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(directory, absent)) {
      if (entry.path().stem().extension() == ".tar") captures.push_back(entry.path());
    }
  }
  ASSERT_GE(captures.size(), 4);
  for (const auto& path : captures) {
    for (const char* command : {"list", "doctor"}) {
      const Outcome here = run_gpuyard({command, "--json", "--root", path});
      const Outcome there = run_program({"qemu-aarch64", "-L", sysroot, prefix / "bin/gpuyard",
                                         command, "--json", "--root", path});
      EXPECT_EQ(there.status, here.status) << path << there;
      EXPECT_EQ(there.out, here.out) << path;
    }
  }
  RecordProperty("captures", static_cast<int>(captures.size()));
}

}  // namespace
}  // namespace gpuyard::testing
