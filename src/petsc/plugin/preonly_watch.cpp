#include "petsc/plugin/preonly_watch.hpp"

#include <petsc/private/kspimpl.h>

#include <utility>

#include "petsc/plugin/bridge.hpp"

namespace gpuyard::petsc {
namespace {

/// These are PETSc's own functions for the type.
struct {
  PetscErrorCode (*create)(KSP) = nullptr;
  PetscErrorCode (*solve)(KSP) = nullptr;
  PetscErrorCode (*solve_columns)(KSP, Mat, Mat) = nullptr;
} original;

/// The solves that are running form a list on the stack, from the innermost outwards.
struct RunningSolve {
  KSP solver;
  const RunningSolve* outer;
};

thread_local const RunningSolve* innermost = nullptr;

template <class... Arguments>
PetscErrorCode run_watched(PetscErrorCode (*solve)(KSP, Arguments...), KSP solver,
                           Arguments... arguments) {
  const RunningSolve running{solver, innermost};
  innermost = &running;
  const PetscErrorCode result = solve(solver, arguments...);
  innermost = running.outer;
  return result;
}

PetscErrorCode create_watched(KSP solver) {
  const PetscErrorCode result = original.create(solver);
  original.solve =
      std::exchange(solver->ops->solve, [](KSP self) { return run_watched(original.solve, self); });
  original.solve_columns = std::exchange(solver->ops->matsolve, [](KSP self, Mat b, Mat x) {
    return run_watched(original.solve_columns, self, b, x);
  });
  return result;
}

}  // namespace

void watch_preonly_solvers() {
  check(KSPInitializePackage());
  check(PetscFunctionListFind(KSPList, KSPPREONLY, &original.create));
  check(KSPRegister(KSPPREONLY, create_watched));
  if (PETSC_VERSION_GE(3, 18, 0)) check(KSPRegister("none", create_watched));
}

bool is_inside_preonly_solve(std::string_view prefix) {
  for (const RunningSolve* solve = innermost; solve != nullptr; solve = solve->outer) {
    if (prefix_of(object(solve->solver)) == prefix) return true;
  }
  return false;
}

}  // namespace gpuyard::petsc
