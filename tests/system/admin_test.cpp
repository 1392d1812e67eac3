// What gpuyard writes for an administrator, given to the real Slurm, Podman, apt and Facter.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/cli.hpp"
#include "support/needs.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard {
namespace {

using ::testing::HasSubstr;
using testing::run_gpuyard;
using testing::run_program;

#define NEEDS_SANDBOX() \
  NEEDS_ROOT();         \
  NEEDS(std::filesystem::exists("/sys/fs/cgroup/devices/devices.list"), "cgroup v1")

std::string test_bed(const char* name) {
  return testing::source_directory() / "tests/system" / name;
}

class RealSlurm : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_SANDBOX();
    for (const char* program : {"slurmctld", "slurmd", "srun", "munged", "ip"})
      NEEDS_PROGRAM(program);
  }

  /// In `commands`, `job OPTIONS` prints a job's variables and the GPU files that it may open.
  testing::Outcome beside_slurm(const std::string& commands, std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(),
                 {"slurm", "gres", "--root", node_.path(), "-o", out_ / "gres.conf"});
    const auto slurm_lines = out_.write("lines", run_gpuyard(flags).out);
    out_.write("probe", R"(
      printf 'rocr=%s cuda=%s' "${ROCR_VISIBLE_DEVICES-unset}" "${CUDA_VISIBLE_DEVICES-unset}"
      for file in /dev/kfd /dev/dri/renderD*; do
        case $( (: <$file) 2>&1) in *'not permitted'*) ;; *) printf ' %s' "${file##*/}" ;; esac
      done; echo)");
    return run_program(
        {test_bed("slurm-node"), node_.on_disk("/dev"), out_ / "gres.conf", slurm_lines, "bash",
         "-ec", R"(job() { srun "$@" sh "$0"; }; sinfo -h -n node1 -o '%t %G'; )" + commands,
         out_ / "probe"},
        {{"LC_ALL", "C"},
         {"ROCR_VISIBLE_DEVICES", std::nullopt},
         {"CUDA_VISIBLE_DEVICES", std::nullopt}});
  }

  testing::SyntheticNode node_;
  testing::ScratchDirectory out_;
};

/// Starts a job that holds `count` GPUs, and waits until it runs.
std::string holding(int count) {
  return "sbatch -Q -o /dev/null --gres=gpu:" + std::to_string(count) +
         " --wrap 'sleep 400'; until squeue -h -t running | grep -q .; do sleep 0.1; done; ";
}

TEST_F(RealSlurm, EachOfEightGpusGoesToOneJob) {
  // KFD's order is not the bus's.
  unsigned index = 0;
  for (const char* bus : {"63", "43", "03", "26", "e3", "c3", "83", "a3"}) {
    node_.add(
        testing::AmdCard{.pci = std::string("0000:") + bus + ":00.0", .numa_node = index++ / 4});
  }
  const auto outcome = beside_slurm("job; job --gres=gpu:1; job --gres=gpu:mi210:2; " + holding(7) +
                                    "job --gres=gpu:1");
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex(R"(idle gpu:mi210:8\(S:0-1\)
rocr=unset cuda=unset kfd
rocr=0 cuda=unset kfd renderD128
rocr=0,1 cuda=unset kfd renderD128 renderD1..
rocr=0 cuda=unset kfd renderD1(29|3.)
)")) << outcome;
}

TEST_F(RealSlurm, EachOf63PartitionsGoesToOneJob) {
  for (unsigned index = 0; index < 8; ++index) {
    auto card = testing::mi300x("CPX");
    card.numa_node = index / 4;
    card.partitions = index == 7 ? 7 : 8;
    node_.add(card);
  }
  node_.remove("/dev/dri/renderD191");
  const auto outcome = beside_slurm("job --gres=gpu:1; " + holding(62) + "job --gres=gpu:1");
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex(R"(idle gpu:mi300x_cpx:63\(S:0-1\)
rocr=0 cuda=unset kfd renderD128
rocr=0 cuda=unset kfd renderD1(29|[3-9].)
)")) << outcome;
}

TEST_F(RealSlurm, TakesMixedVendorsAndMigInAControllersFile) {
  node_.add(testing::AmdCard{});
  node_.add(testing::NvidiaCard{.numa_node = 1, .mig_instances = 2});
  const auto outcome =
      beside_slurm("job --gres=gpu:h100_mig:1", {"--nodes", "node1", "--card-files"});
  EXPECT_EQ(outcome.out, "idle gpu:mi210:1(S:0),gpu:h100_mig:2(S:1)\nrocr=0 cuda=0 kfd\n")
      << outcome;
}

TEST_F(RealSlurm, AShardConfinesItsJobToOneGpu) {
  node_.add(testing::AmdCard{});
  node_.add(testing::AmdCard{});
  const auto outcome = beside_slurm("job --gres=shard:1", {"--shards", "4"});
  EXPECT_EQ(outcome.out,
            "idle gpu:mi210:2(S:0),shard:mi210:8(S:0)\nrocr=0 cuda=unset kfd renderD128\n")
      << outcome;
}

TEST_F(RealSlurm, TheHealthCheckNeedsNoPathAndTouchesOnlyItsOwnDrain) {
  const std::string counters = node_.on_disk(node_.add(testing::AmdCard{}) + "/ras/umc_err_count");
  node_.write("/usr/sbin/slurmd", "");  // With no configuration, Slurm is not covered.
  std::filesystem::create_directories(std::filesystem::path(counters).parent_path());
  permissions(
      out_.write("bin/gpuyard", fmt::format("#!/bin/sh\nexec {}/bin/gpuyard \"$@\" --root {}\n",
                                            testing::build_directory().native(), node_.path())),
      std::filesystem::perms::owner_all);
  const auto outcome = beside_slurm(fmt::format(R"(
    mount --bind "${{0%/*}}/bin" /usr/local/bin
    check() {{
      printf 'ue: %s\nce: 0\n' $1 >{}
      env -i SLURM_CONF=$SLURM_CONF SLURMD_NODENAME=${{2:-node1}} {}/examples/slurm-health-check || echo failed
      sinfo -h -o %E
    }}
    check 0; check 3; check 0; check 3 absent
    scontrol update NodeName=node1 State=DRAIN Reason=mine; check 3; check 0)",
                                                counters, testing::source_directory().native()));
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex(
                               "\nnone\ngpuyard: ecc-errors 0000:11:00.0 .action: [a-z-]+.: "
                               "[^\n]*3[^\n]*\nnone\nfailed\nnone\nmine\nmine\n$"))
      << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("absent was not checked"));
}

TEST_F(RealSlurm, TheHealthCheckDrainsANodeWithFewerGpusThanSlurmCounts) {
  node_.add(testing::AmdCard{});
  node_.add(testing::NvidiaCard{.mig_instances = 2});
  testing::SyntheticNode smaller;
  smaller.add(testing::NvidiaCard{.mig_instances = 2});
  permissions(
      out_.write("bin/gpuyard", fmt::format("#!/bin/sh\nexec {}/bin/gpuyard \"$@\" --root $ROOT\n",
                                            testing::build_directory().native())),
      std::filesystem::perms::owner_all);
  const auto outcome =
      beside_slurm(fmt::format(R"(
    PATH=${{0%/*}}/bin:$PATH
    for root in {} {}; do
      ROOT=$root SLURMD_NODENAME=node1 {}/examples/slurm-health-check
      sinfo -h -o %E
    done)",
                               smaller.path(), node_.path(), testing::source_directory().native()));
  EXPECT_THAT(outcome.out, ::testing::EndsWith("Slurm expects 3 GPUs, and the node has 2\nnone\n"))
      << outcome;
}

/// These are the administrator's guide's steps on a synthetic g4ad. No driver can be installed
/// here, so the test gives the device files the mode that the plan's udev rule names.
TEST_F(RealSlurm, TheGuideTakesRocky9WithAV520ToAJobThatHoldsOneGpu) {
  for (int card = 0; card < 2; ++card)
    node_.add(
        testing::AmdCard{.device_id = 0x7362, .gfx_target_version = 100101, .compute_units = 36});
  const std::string script =
      run_gpuyard({"setup", "--root", node_.path(), "--access", "all", "--script"}).out;
  const std::string rule = R"(KERNEL=="kfd", )";
  ASSERT_THAT(script, HasSubstr(rule));
  const auto mode =
      std::stoul(script.substr(script.find("MODE=", script.find(rule)) + 6, 4), nullptr, 8);
  node_.write("/etc/group", "render:x:105:");
  for (const char* file : {"/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129"})
    node_.set_access(file, 105, static_cast<unsigned>(mode));
  const auto outcome = beside_slurm("job --gres=gpu:1");
  EXPECT_EQ(outcome.out, "idle gpu:gfx1011:2(S:0)\nrocr=0 cuda=unset kfd renderD128\n") << outcome;

  out_.write("cgroup.conf", "ConstrainDevices=yes");
  const auto doctor =
      run_gpuyard({"doctor", "--root", node_.path(), "--user", "alice", "--slurm-conf",
                   out_.write("slurm.conf", out_.read("lines") + "TaskPlugin=task/cgroup")});
  EXPECT_THAT(doctor.out, ::testing::StartsWith("PASS: 2 GPUs on node1: no fault found")) << doctor;
}

TEST(RealPodman, AContainerGetsExactlyTheGpuThatItAsksFor) {
  NEEDS_SANDBOX();
  for (const char* program : {"podman", "crun", "busybox"}) NEEDS_PROGRAM(program);
  testing::SyntheticNode node;
  node.add(testing::AmdCard{});
  node.add(testing::AmdCard{});
  const testing::ScratchDirectory out;
  ASSERT_EQ(run_gpuyard({"cdi", "--root", node.path(), "-o", out / "amd.json"}).status, 0);
  const auto outcome =
      run_program({test_bed("podman-cdi"), node.on_disk("/dev"), out / "amd.json", "amd.com/gpu=0",
                   "amd.com/gpu=GPU-e3aa000000000013", "amd.com/gpu=all"});
  EXPECT_EQ(outcome.out,
            "/dev/kfd /dev/dri/card0 /dev/dri/renderD128\n"
            "/dev/kfd /dev/dri/card1 /dev/dri/renderD129\n"
            "/dev/kfd /dev/dri/card0 /dev/dri/card1 /dev/dri/renderD128 /dev/dri/renderD129\n")
      << outcome;
}

TEST(RealFacter, TheFactHoldsTheInventory) {
  NEEDS_PROGRAM("facter");
  testing::SyntheticNode node;
  node.add(testing::mi300x("QPX"));
  const testing::ScratchDirectory directory;
  permissions(directory.write("gpuyard", "#!/bin/sh\nexec \"$REAL\" \"$@\" --root \"$NODE\"\n"),
              std::filesystem::perms::owner_all);
  const auto outcome = run_program(
      {"facter", "--custom-dir", testing::source_directory() / "deploy/puppet/gpuyard/lib/facter",
       "gpuyard.gpus.0.units.3.render_minor"},
      {{"PATH", directory.path().native() + ":/usr/bin:/bin"},
       {"REAL", testing::build_directory() / "bin/gpuyard"},
       {"NODE", node.path()}});
  EXPECT_EQ(outcome.out, "131\n") << outcome;
}

TEST(RealPuppet, TheClassWritesBothFilesOnce) {
  NEEDS_ROOT();
  NEEDS_PROGRAM("puppet");
  testing::SyntheticNode node;
  node.add(testing::AmdCard{});
  const testing::ScratchDirectory out;
  permissions(out.write("gpuyard", "#!/bin/sh\nexec \"$REAL\" \"$@\" --root \"$NODE\"\n"),
              std::filesystem::perms::owner_all);
  const auto apply = [&] {
    // Facter asks the network for facts, so it gets none.
    return run_program({"unshare", "--net", "puppet", "apply", "--detailed-exitcodes", "--vardir",
                        out / "var", "--confdir", out / "conf", "--publicdir", out / "public",
                        "--modulepath", testing::source_directory() / "deploy/puppet", "-e",
                        fmt::format("class {{ gpuyard: gres_conf => '{0}/gres.conf', cdi_spec => "
                                    "'{0}/amd.json', path => '{0}:/usr/bin' }}",
                                    out.path().native())},
                       {{"PATH", out.path().native() + ":/usr/bin:/bin"},
                        {"REAL", testing::build_directory() / "bin/gpuyard"},
                        {"NODE", node.path()}});
  };
  const auto first = apply();
  ASSERT_EQ(first.status, 2) << "which means that there were changes" << first;
  EXPECT_THAT(out.read("gres.conf"), HasSubstr("File=/dev/dri/renderD128"));
  EXPECT_THAT(out.read("amd.json"), HasSubstr("/dev/dri/renderD128"));
  EXPECT_EQ(apply().status, 0);
}

class RealApt : public ::testing::Test {
 protected:
  void SetUp() override {
    NEEDS_ROOT();
    for (const char* program : {"apt-ftparchive", "gpg", "curl"}) NEEDS_PROGRAM(program);
  }

  /// Only what `commands` write to descriptor 3 is returned as output.
  static testing::Outcome in_throwaway_root(const std::string& commands) {
    return run_program({test_bed("apt-root"), testing::build_directory(), R"(
      exec 3>&1 1>&2
      setup() { gpuyard setup --vendor amd --kernel 6.1.0-test --repository file:///repo --key-fingerprint "$fingerprint" "$@"; }
      show() { echo "$@" >&3; }
      installed() { show $(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'); }
      files() { find /etc/{apt,udev,modprobe.d,ld.so.conf.d,group} /usr/share/stand-in -printf '%p %m %l\n' \
                  -type f -exec cksum {} + 2>/dev/null | sort || true; }
      )" + commands},
                       {{"GPUYARD_READ_ONLY", std::nullopt}});
  }
};

TEST_F(RealApt, AKernelWhoseHeadersAreGoneStopsThePlanBeforeAnyChange) {
  const auto outcome = in_throwaway_root(R"-(
    before=$(files)
    gpuyard setup --vendor amd --kernel 5.0.0-old --repository file:///repo --apply || show stopped $?
    [ "$before" = "$(files)" ] && show unchanged)-");
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex("stopped .\nunchanged\n")) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("Update the system, reboot"));
}

TEST_F(RealApt, FabricManagerAndNcclMatchTheDriverAndCudaEvenWhereNewerOnesExist) {
  const auto outcome = in_throwaway_root(R"-(
    stand_in() { printf '#!/bin/sh\n%s\n' "$2" >/tmp/gpuyard/bin/$1; chmod +x /tmp/gpuyard/bin/$1; }
    stand_in modinfo 'echo 590.48.01'
    stand_in modprobe true
    stand_in systemctl 'case $1 in enable) touch /run/$2 ;; disable) rm /run/$2 ;; is-enabled) test -e /run/$3 ;; esac'
    gpuyard setup --vendor nvidia --kernel 6.1.0-test --repository file:///repo --key-fingerprint "$fingerprint" \
      --fabric-manager --libraries yes --apply
    show $(cat /usr/share/stand-in/{nvidia-fabricmanager,libnccl2}) /run/nvidia-*
    gpuyard setup --undo
    installed
    show /run/nvidia-*)-");
  EXPECT_EQ(outcome.out,
            "590.48.01-1 2.29.2-1+cuda13.1 /run/nvidia-fabricmanager "
            "/run/nvidia-persistenced\n\n/run/nvidia-*\n")
      << outcome;
}

TEST_F(RealApt, ApplyResumesIsIdempotentAndUndoRestores) {
  const auto outcome = in_throwaway_root(R"-(
    mkdir -p /etc/udev/rules.d
    echo '# the site rule' >/etc/udev/rules.d/70-amdgpu.rules
    chmod 600 /etc/udev/rules.d/70-amdgpu.rules
    before=$(files)
    touch /fail
    setup --apply --blacklist --group gpu-test --user nobody || show stopped $?
    rm /fail
    show $(setup --apply --blacklist --group gpu-test --user nobody)
    installed
    show $(id -nG nobody | grep -o gpu-test) $(head -n 1 /etc/udev/rules.d/70-amdgpu.rules)

    applied=$(files; cat /var/log/dpkg.log)
    echo another-boot >/var/lib/gpuyard/setup/reboot
    mv /repo /repo.away
    show $(setup --apply --blacklist --group gpu-test --user nobody)
    [ "$applied" = "$(files; cat /var/log/dpkg.log)" ] && show unchanged

    gpuyard setup --undo
    installed
    diff <(echo "$before") <(files) && [ ! -e /var/lib/gpuyard ] && show restored
  )-");
  EXPECT_EQ(outcome.out, R"(stopped 1
The plan was applied. Reboot the node to finish.
amd-smi-lib amdgpu-dkms amdgpu-dkms-firmware dkms linux-headers-6.1.0-test rocm-hip-runtime rocm-smi-lib
gpu-test KERNEL=="kfd", GROUP="gpu-test", MODE="0660"
Applied.
unchanged

restored
)") << outcome;
}

TEST_F(RealApt, TheScriptChecksItsKeyUpgradesAndUndoSparesWhatIsNotItsOwn) {
  const auto outcome = in_throwaway_root(R"-(
    fingerprint=$(printf %040d 0) setup --apply || show refused $(find /etc/apt -name '*rocm*')
    dpkg -i /repo/rocm/apt/7.2/pool/amd-smi-lib*.deb
    setup --driver-only --script | sh
    setup --driver-only --driver-version 31.0 --script | sh
    show $(cat /usr/share/stand-in/amdgpu-dkms)
    echo '# edited' >>/etc/apt/sources.list.d/rocm.list
    gpuyard setup --undo || show incomplete $(ls /etc/apt/sources.list.d)
    installed
    rm /etc/apt/sources.list.d/rocm.list
    gpuyard setup --undo
    show $(gpuyard setup --undo)
  )-");
  EXPECT_EQ(outcome.out,
            "refused\n31.0\nincomplete rocm.list\namd-smi-lib\nThere is no set-up to undo.\n")
      << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("it was not installed"));
}

}  // namespace
}  // namespace gpuyard
