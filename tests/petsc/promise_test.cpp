// Wherever PETSc's default solver gives the right answer, so does offload.

#include "promise.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using Promise = PromiseTest;
using Checks = PetscTest;

const std::string cpu = "-pc_offload_device cpu ";
const std::string whole = "-ksp_type preonly -offload_pc_type ksp ";
const std::string on_device = "-pc_offload_mode always -column_decades 0 ";

int iterations(const Json& result) {
  return result["cycle"].get<int>("iterations");
}

TEST_F(Promise, HoldsOnSeededFamilies) {
  expect_promise(solve_families("-new_values 1 -count 6"), 48);
  expect_promise(solve_families("-new_values 1 -first 6 -count 2", 2), 16);
  expect_promise(solve_families("-new_values 1 -first 8 -count 2 -pc_offload_pool_size 1", 2), 16);
  expect_promise(solve_families("-new_values 1 -first 10 -count 1 -pc_offload_pool_size 3", 4), 8);
}

TEST_F(Promise, IterationsDependLittleOnRowScalesAndRanks) {
  const std::string diffusion = on_device + "-family diffusion -count 5 -n 32 -row_decades ";
  const auto plain = solve_families(diffusion + "0");
  for (const int ranks : {1, 2}) {
    const auto scaled = solve_families(diffusion + "8 -pc_offload_pool_size 1", ranks);
    expect_promise(scaled, 5);
    for (std::size_t i = 0; i < scaled.size(); ++i) {
      EXPECT_NEAR(iterations(scaled[i]), iterations(plain.at(i)), 2) << scaled[i].dump();
    }
  }
}

TEST_F(Promise, ConvectionInPartOfTheDomainConvergesOnTheDevice) {
  const auto cases = solve_families(on_device + "-family convection -count 6 -n 40 -row_decades 0");
  expect_promise(cases, 6);
  for (const Json& result : cases) EXPECT_LE(iterations(result), 40) << result.dump();
}

TEST_F(Promise, CgConvergesFastAfterMatZeroRows) {
  const auto cases = solve_families(on_device +
                                    "-family diffusion -count 8 -row_decades 0 -zeroed_rows 1 "
                                    "-cycle_ksp_type cg -whole_offload_ksp_ksp_type cg");
  expect_promise(cases, 8);
  for (const Json& result : cases) EXPECT_LE(iterations(result), 20) << result.dump();
}

TEST_F(Promise, CoordinatesGiveTheRigidBodyModes) {
  for (const std::string inner : {"", "-cycle_offload_pc_type gamg "}) {
    const std::string truss = on_device + inner + "-family elasticity -n 32 -row_decades 0 ";
    EXPECT_LT(iterations(solve_families(truss).at(0)),
              iterations(solve_families(truss + "-no_coordinates 1").at(0)));
  }
}

TEST_F(Promise, AZeroDiagonalFallsBackToPetscsDefault) {
  int fallbacks = 0;
  for (const Json& result :
       solve_families("-family saddle -count 6 -row_decades 0 -column_decades 0")) {
    if (!contains(result.get<std::string>("case"), "stabilisation 0,")) continue;
    ++fallbacks;
    EXPECT_EQ(result["cycle"].dump(), result["default"].dump());
  }
  EXPECT_GT(fallbacks, 0);
}

TEST_F(Checks, AWholeSolveFollowsTheMatrixWhenThePreconditionerIsReused) {
  offload(whole + "-steps 2 -shift 1 -ksp_reuse_preconditioner");
  EXPECT_EQ(ledger()["hierarchy_builds"], 1);
}

TEST_F(Checks, AWholeSolveTakesItsToleranceFromOptionsOrCode) {
  offload(whole + "-ksp_rtol 1e-11", 1, 1e-11);
  EXPECT_EQ(ledger().get<double>("relative_tolerance"), 1e-11);
  offload(whole + "-columns");
}

TEST_F(Checks, ADirectSolveIsNeverOneCycle) {
  offload("-direct", 1, 1e-12);
  EXPECT_GT(ledger().get<int>("iterations"), 1);
  solved(run("-direct -pc_offload_mode never"), 1e-12);
  solved(run(cpu + "-direct -offload_pc_type sor", 2), 1e-12);

  // The program sets preonly in code, so no option shows it.
  solved(run(cpu + "-direct -pc_type bjacobi -sub_pc_type offload"), 1e-12);
  solved(run(cpu + "-direct -columns -pc_type bjacobi -sub_pc_type offload"), 1e-12);
  solved(run(cpu + "-direct -pc_type asm -sub_pc_type bjacobi -sub_sub_pc_type offload"), 1e-12);
  solved(run(cpu + "-direct -pc_type ksp -ksp_ksp_type preonly -ksp_pc_type offload"), 1e-12);
  offload("-direct -pc_type ksp -ksp_ksp_rtol 1e-10 -ksp_pc_type bjacobi -ksp_sub_pc_type offload");
  EXPECT_EQ(ledger()["iterations"], 0) << "a solver in between iterates";

  offload("-pc_type bjacobi -sub_pc_type offload");
  EXPECT_EQ(ledger()["iterations"], 0) << "inside another solver, preonly is one cycle";
}

TEST_F(Checks, AnInnerIterationLimitIsNotConvergence) {
  const std::string capped =
      cpu + whole + "-offload_ksp_pc_type jacobi -offload_ksp_ksp_max_it 3 -ksp_converged_reason ";
  const Outcome outcome =
      run(capped + "-offload_ksp_ksp_converged_reason -offload_ksp_ksp_monitor");
  EXPECT_THAT(outcome.out, HasSubstr("Linear solve did not converge due to DIVERGED_ITS"));
  EXPECT_THAT(outcome.out, HasSubstr("offload_ksp_ solve did not converge due to DIVERGED_ITS"));
  EXPECT_THAT(outcome.out, HasSubstr("3 KSP Residual norm"));
  EXPECT_EQ(outcome.err, "");
  expect_refusal(run(capped + "-pc_offload_verify"), "the true relative residual is");
}

TEST_F(Checks, TheHostFinishesASolveThatTheCycleCannot) {
  // Richardson's iteration diverges with so long a step.
  const std::string hopeless = cpu + "-ksp_type richardson -ksp_richardson_scale 2.5 -n 8 ";
  const Outcome outcome = run(hopeless);
  EXPECT_THAT(outcome.err, HasSubstr("falls back to PETSc's default (ilu"));
  EXPECT_THAT(ledger().get<std::string>("fallback_reason"), HasSubstr("DIVERGED_DTOL"));
  EXPECT_GT(ledger().get<double>("host_flops"), 0);
  expect_refusal(run(hopeless + "-pc_offload_mode always"), "DIVERGED_DTOL");
}

TEST_F(Checks, ANotANumberFailsOneStepOnly) {
  for (const auto& [options, ranks] :
       {std::pair<std::string, int>("-bad_step 1", 1),
        {whole + "-bad_step 1", 2},
        {"-bad_step 1 -bad_vector -ksp_type gmres -ksp_pc_side right", 1},
        {whole + "-bad_step 1 -bad_vector", 1}}) {
    offload("-steps 3 " + options, ranks);
  }
}

TEST_F(Checks, UnusedOptionsAreReported) {
  const Outcome outcome = run(cpu + "-hardwired");
  solved(outcome);
  EXPECT_THAT(outcome.err, HasSubstr("no solver used"));
  EXPECT_EQ(ledger()["offloaded"], false);
  expect_refusal(run(cpu + "-hardwired -pc_offload_mode always"), "no solver used");
  const Outcome misspelt = run(cpu + "-other_pc_offload_view");
  EXPECT_THAT(misspelt.err, HasSubstr("no solver used -other_pc_offload_view;"));
}

TEST_F(Checks, VerifyPassesSoundSolves) {
  offload("-n 24 -ksp_type gmres -ksp_rtol 1e-5 -pc_offload_verify 2", 1, 2e-5);
  const Outcome singular = run(cpu + "-floating -inconsistent -pc_offload_verify -ksp_type gmres");
  EXPECT_EQ(singular.status, 0) << singular;
  EXPECT_LE(ledger().get<double>("true_residual"), 1e-6);
  EXPECT_EQ(ledger()["offloaded"], true);
}

TEST_F(Checks, GamgCoarsensUntilTheLastLevelCanBeSolved) {
  EXPECT_LE(offload("-n 24 -offload_pc_type gamg -offload_pc_gamg_coarse_eq_limit 5000"), 14);
  EXPECT_EQ(ledger()["level_table"].items().back()["smoother"], "direct");
  EXPECT_THAT(run(cpu + "-n 24 -offload_pc_type gamg -offload_pc_mg_levels 2").err,
              HasSubstr("too large to solve directly"));
}

TEST_F(Checks, OurHierarchyKeepsItsIterationsOnSeveralRanks) {
  const int alone = offload("-n 24 -steps 2");
  for (const auto& [ranks, pool] : {std::pair(2, "1"), {4, "1"}, {4, "2"}, {4, "4"}}) {
    SCOPED_TRACE(fmt::format("{} ranks in pools of {}", ranks, pool));
    const std::string options = fmt::format("-n 24 -pc_offload_pool_size {} ", pool);
    const int fresh = offload(options, ranks);
    EXPECT_LE(fresh, 1.2 * alone);
    EXPECT_EQ(offload(options + "-steps 2 -scale 3", ranks), fresh);
    EXPECT_EQ(ledger()["level_table"].at(0)["rows"], 24 * 24 * 24);
    EXPECT_EQ(ledger()["device_refreshes"], 1);
    EXPECT_EQ(ledger()["hierarchy_builds"], 1);
  }
}

TEST_F(Checks, ANewtonStepUploadsLittleMoreThanTheValues) {
  constexpr int rows = 30 * 30 * 30;
  constexpr int value_bytes = 8 * (7 * rows - 6 * 30 * 30);
  for (const auto& [inner, ranks] : {std::pair<std::string, int>("", 1),
                                     {"-offload_ksp_pc_type gamg", 2},
                                     {"-offload_ksp_pc_type hypre", 2}}) {
    const auto uploaded = [&, options = whole + inner, count = ranks](const char* steps) {
      offload(options + " -n 30 -ksp_rtol 1e-2 -steps " + steps, count, 1e-2);
      return ledger().get<double>("bytes_to_device");
    };
    const double two = uploaded("2");
    // A step also uploads the right-hand side and the first guess.
    EXPECT_LE(uploaded("3") - two, 1.05 * value_bytes + 2 * 8 * rows) << inner;
    EXPECT_EQ(ledger()["device_refreshes"], 2) << inner;
  }
}

TEST_F(Checks, RanksThatShareADevicePoolTheirWork) {
  offload("-steps 2");
  const Json alone = ledger();
  offload("-steps 2", 3);
  for (const char* count : {"launches", "bytes_to_device", "bytes_to_host"}) {
    EXPECT_EQ(ledger()[count], alone[count]) << count;
  }
  for (const std::string pools : {"", "-pc_offload_pool_size 2 "}) {
    offload(pools + whole + "-steps 2 -separate -matrix_free -wind 2 -transpose", 3);
    offload(pools + "-steps 2 -shift 0 -scale 3 -floating -empty_rank -offload_pc_type gamg", 3);
  }
}

TEST_F(Checks, TheLedgerSaysWhereTheTimeWent) {
  const Outcome outcome = run(cpu + whole + "-steps 2 -log_view");
  for (const char* part : {"host_setup", "host_refresh", "copies", "device"}) {
    EXPECT_GT(ledger()["seconds"].get<double>(part), 0) << part;
  }
  EXPECT_GT(ledger().get<int>("iterations"), 10);
  const std::string log = outcome.out.substr(outcome.out.find("\nFlops:") + 1);
  const auto totals = words(lines(log).front());
  EXPECT_GT(parse_double(totals.at(1)), 0.99 * ledger().get<double>("device_flops"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
}

}  // namespace
}  // namespace gpuyard::testing
