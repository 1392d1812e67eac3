// What a long command shows on a terminal, and that none of it reaches a pipe.

#include <gmock/gmock.h>

#include "support/cli.hpp"
#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// The solver waits for its matrix, which comes through a pipe two seconds after it was opened.
Outcome solve_slowly(const std::string& wrapper) {
  const ScratchDirectory directory;
  return run_program(
      {"bash", "-c",
       "cd \"$0\"; mkfifo A.mtx; timeout 60 sh -c '{ sleep 2; echo junk; } >A.mtx' & " + wrapper +
           " \"$1 solve A.mtx\" </dev/null 2>&1",
       directory.path(), build_directory() / "bin/gpuyard"},
      {{"TERM", "xterm"}});
}

TEST(Terminal, ShowsWhatALongCommandIsDoingAndErasesThatBeforeAMessage) {
  NEEDS_PROGRAM("script");
  const Outcome shown = solve_slowly("script -qe /dev/null -c");
  EXPECT_EQ(shown.status, 2);
  EXPECT_THAT(shown.out, HasSubstr("] Reading A.mtx\r\x1b[Kgpuyard: "));
  const Outcome piped = solve_slowly("sh -c");
  EXPECT_EQ(piped.status, 2);
  EXPECT_THAT(piped.out, Not(HasSubstr("\x1b")));
}

}  // namespace
}  // namespace gpuyard::testing
