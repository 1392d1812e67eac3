#include "petsc/plugin/outer_solve.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "petsc/plugin/options.hpp"
#include "petsc/plugin/preonly_watch.hpp"

namespace gpuyard::petsc {
namespace {

constexpr double petsc_default_tolerance = 1e-5;

/// PETSc does not tell a solver what it is nested in, but gives inner solvers these prefixes. An
/// inner solver with another prefix is solved whole, which costs time but is never wrong.
bool has_inner_prefix(const std::string& prefix) {
  constexpr std::array parts{"_sub_", "_fieldsplit_", "_mg_levels_", "_mg_coarse_", "_ksp_"};
  return std::ranges::any_of(parts, [&](const char* part) { return contains('_' + prefix, part); });
}

/// Returns whether the solver is a block of a direct solve: the outermost solver applies its
/// preconditioner once, and no solver in between iterates.
bool is_block_of_direct_solve(const std::string& prefix) {
  bool is_block = false;
  bool preonly_by_default = false;
  for (std::size_t end = 0; end < prefix.size(); end = prefix.find('_', end) + 1) {
    const std::string rest = prefix.substr(end);
    if (rest.starts_with("mg_")) return false;
    if (rest.starts_with("sub_") || rest.starts_with("fieldsplit_") || rest.starts_with("ksp_")) {
      // The options tell of a solver that got its type before the plugin was registered.
      const std::string outer = prefix.substr(0, end);
      const auto type = find_option(outer, "ksp_type");
      if (!is_inside_preonly_solve(outer) && !(type ? *type == KSPPREONLY : preonly_by_default)) {
        return false;
      }
      is_block = true;
      preonly_by_default = !rest.starts_with("ksp_");
    }
    if (!contains(rest, "_")) break;
  }
  return is_block;
}

}  // namespace

OuterSolve OuterSolve::of(KSP ksp) {
  const std::string prefix = prefix_of(object(ksp));
  PetscInt indentation = 0;
  check(PetscObjectGetTabLevel(object(ksp), &indentation));
  OuterSolve outer{
      .type = type_of(object(ksp)),
      .nested = indentation > 0 && has_inner_prefix(prefix) && !is_block_of_direct_solve(prefix),
      .known = true};
  // KSPSetFromOptions does not read the tolerances of a solver that does not iterate.
  if (outer.applies_once()) outer.relative_tolerance = find_tolerance(prefix);
  PetscReal relative = 0;
  check(KSPGetTolerances(ksp, &relative, nullptr, nullptr, nullptr));
  if (!outer.relative_tolerance && (!outer.applies_once() || relative != petsc_default_tolerance)) {
    outer.relative_tolerance = relative;
  }
  return outer;
}

OuterSolve OuterSolve::unknown(const std::string& prefix) {
  return {.relative_tolerance = find_tolerance(prefix),
          .nested = has_inner_prefix(prefix) && !is_block_of_direct_solve(prefix)};
}

double OuterSolve::tolerance_of_whole_solve(bool requested) const {
  return relative_tolerance.value_or(requested && known ? petsc_default_tolerance
                                                        : direct_tolerance);
}

}  // namespace gpuyard::petsc
