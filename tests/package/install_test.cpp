// What `cmake --install` leaves, used from outside and from another place than it was put.

#include <gmock/gmock.h>

#include "support/cli.hpp"
#include "support/needs.hpp"
#include "support/synthetic_node.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;

class Installed : public ::testing::Test {
 protected:
  void SetUp() override {
    const Outcome outcome = run_program({"cmake", "--install", build_directory(), "--component",
                                         "gpuyard", "--prefix", directory_ / "first"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    rename(directory_ / "first", directory_ / "usr");
  }

  Outcome shell(const std::string& commands) const {
    return run_program(
        {"bash", "-ec", "cd \"$0\"; PATH=$PWD/usr/bin:$PATH\n" + commands, directory_.path()});
  }

  ScratchDirectory directory_;
};

TEST_F(Installed, AnOutsideProjectLinksEachLibraryThroughCMakeAndPkgConfig) {
  const Outcome outcome = shell(R"sh(
    examples=usr/share/doc/gpuyard/examples
    cmake -S $examples/library -B build -G Ninja -DCMAKE_PREFIX_PATH="$PWD/usr" >&2
    cmake --build build >&2
    build/tour
    build/kv_blocks
    export PKG_CONFIG_PATH=$PWD/usr/lib/pkgconfig LD_LIBRARY_PATH=$PWD/usr/lib
    c++ -std=c++20 $examples/library/tour.cpp $(pkg-config --cflags --libs gpuyard) -o tour
    c++ -std=c++20 $examples/transfer/kv_blocks.cpp $(pkg-config --cflags --libs gpuyard-transfer) -o blocks
    echo "again: $(./tour | grep solve) $(./blocks | grep -c decode)")sh");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("prove: 1 check passed"));
  EXPECT_THAT(outcome.out, HasSubstr("\nsolve: 1 2\n"));
  EXPECT_THAT(outcome.out, HasSubstr("decode: 3 blocks from prefill"));
  EXPECT_THAT(outcome.out, HasSubstr("again: solve: 1 2 1\n"));
}

TEST_F(Installed, BashCompletesCommandsOptionsAndChoices) {
  const Outcome outcome = shell(R"sh(
    . usr/share/bash-completion/completions/gpuyard
    tab() { COMP_WORDS=(gpuyard "$@") COMP_CWORD=$#; _gpuyard || true; echo "[${COMPREPLY[*]}]"; }
    tab fl; tab fleet c; tab fleet compare dir --bas; tab prove --level b; tab prove --out ''
    tab prove --allow-cpu --ju; tab fleet compare ''; tab run -- --r)sh");
  EXPECT_EQ(outcome.out, "[fleet]\n[compare]\n[--baseline]\n[burn-in]\n[]\n[--junit]\n[]\n[]\n")
      << outcome;
}

TEST_F(Installed, ZshCompletesCommandsOptionsAndChoices) {
  NEEDS_PROGRAM("zsh");
  // Completion works only in an interactive shell. Ctrl-T makes that one save the line so far.
  directory_.write("type.zsh", R"sh(
    zmodload zsh/zpty
    zpty inner zsh -fi
    zpty -w inner "fpath=($PWD/usr/share/zsh/vendor-completions \$fpath); autoload compinit; compinit -uD"
    zpty -w inner 'save() { print -r -- "[$BUFFER]" >>lines; BUFFER= }; zle -N save; bindkey -e "^T" save; : >lines'
    until [[ -e lines ]]; do sleep 0.1; done
    for typed; do zpty -wn inner "gpuyard $typed"$'\t\C-t'; done
    until (($(wc -l <lines) == $#)); do zpty -rt inner >/dev/null; sleep 0.1; done
    zpty -d inner)sh");
  const Outcome outcome = shell(R"sh(
    TERM=xterm timeout 100 zsh type.zsh fl 'fleet c' 'fleet compare dir --bas' 'prove --level b' 'doctor --root typ'
    cat lines)sh");
  EXPECT_EQ(outcome.out,
            "[gpuyard fleet ]\n[gpuyard fleet compare ]\n[gpuyard fleet compare dir --baseline=]\n"
            "[gpuyard prove --level burn-in ]\n[gpuyard doctor --root type.zsh ]\n")
      << outcome;
}

TEST_F(Installed, TheManPageHasEachCommandAndItsOptions) {
  NEEDS_PROGRAM("man");
  const Outcome outcome =
      shell("LC_ALL=C.UTF-8 MANWIDTH=200 man --warnings -M usr/share/man gpuyard");
  EXPECT_EQ(outcome.err, "");
  for (const char* text :
       {"gpuyard clocks lock", "--level smoke|quick|standard|burn-in", "--nodes 'gpu[01-32]'"}) {
    EXPECT_THAT(outcome.out, HasSubstr(text));
  }
}

TEST_F(Installed, TheUnitIsValidAndItsCommandServesMetricsWithoutPrivilege) {
  NEEDS_ROOT();
  for (const char* program : {"systemd-analyze", "setpriv", "curl", "ip"}) NEEDS_PROGRAM(program);
  SyntheticNode node;
  node.add(AmdCard{});
  directory_.write("inside", R"sh(
    unit=usr/lib/systemd/system/gpuyard-monitor.service
    chmod -R a+rX . "$1"
    mount --bind usr /usr/local
    systemd-analyze verify --man=no $unit 2>&1
    ip link set lo up
    eval "export $(sed -n 's/^Environment=//p' $unit)"
    OPTIONS="--root $1"
    eval "setpriv --reuid 65534 --regid 65534 --clear-groups $(sed -n 's/^ExecStart=//p' $unit) &"
    curl -sS --noproxy '*' --retry 30 --retry-delay 1 --retry-connrefused "$LISTEN/metrics" | grep -c '^gpu_' >count
    kill $!; wait $!)sh");
  const Outcome outcome = shell(
      "unshare --net --mount --pid --fork --kill-child --mount-proc bash -e inside " + node.path());
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ::testing::Not(HasSubstr("gpuyard-monitor")));
  EXPECT_GT(std::stoi(directory_.read("count")), 0);
}

}  // namespace
}  // namespace gpuyard::testing
