#pragma once

#include <string_view>

namespace gpuyard::petsc {

// PETSc does not tell a solver what it is nested in, and the options do not show a type that the
// program set in code. So the plugin notes when a solver of type `preonly` starts and ends a solve.

/// Starts watching every solver that gets the type `preonly` from now on. Their results do not
/// change.
void watch_preonly_solvers();

/// Returns whether this thread is inside a solve of a watched solver with this options prefix.
bool is_inside_preonly_solve(std::string_view prefix);

}  // namespace gpuyard::petsc
