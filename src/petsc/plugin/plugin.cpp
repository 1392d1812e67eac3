// This file has the PC type's table of operations, and the two symbols that the library exports.

#include <petsc/private/pcimpl.h>

#include "petsc/plugin/offload.hpp"
#include "petsc/plugin/preonly_watch.hpp"

namespace gpuyard::petsc {
namespace {

template <class Body>
PetscErrorCode with_offload(PC pc, Body body) {
  return guarded(PetscObjectComm(object(pc)), [&] { body(*static_cast<Offload*>(pc->data)); });
}

template <bool Transposed>
PetscErrorCode apply(PC pc, Vec x, Vec y) {
  return with_offload(pc, [&](Offload& offload) { offload.apply(x, y, Transposed); });
}

PetscErrorCode set_coordinates(PC pc, PetscInt dimension, PetscInt count, PetscReal* values) {
  return with_offload(pc, [&](Offload& offload) {
    // As for GAMG, `count` may be the number of rows in place of the number of nodes.
    PetscInt rows = 0;
    PetscInt block_size = 1;
    if (pc->pmat != nullptr) {
      check(MatGetLocalSize(pc->pmat, &rows, nullptr));
      check(MatGetBlockSize(pc->pmat, &block_size));
    }
    const PetscInt nodes = count == rows ? count / block_size : count;
    offload.set_coordinates(
        {dimension, nodes, {values, values + std::ptrdiff_t{nodes} * dimension}});
  });
}

/// PETSc 3.23 changed the type of the second parameter, and its macros need that name.
template <class Items>
PetscErrorCode set_from_options(
    PC pc, Items PetscOptionsObject) {  // NOLINT(readability-identifier-naming)
  return with_offload(pc, [&](Offload& offload) {
    for (const auto& [name, text] : option_help()) {
      PetscBool given = PETSC_FALSE;
      check(PetscOptionsName(name, text, "PCOffload", &given));
    }
    offload.read_options();
  });
}

PetscErrorCode destroy(PC pc) {
  return with_offload(pc, [&](Offload& offload) {
    const std::unique_ptr<Offload> owner(&offload);
    pc->data = nullptr;
    check(PetscObjectComposeFunction(object(pc), "PCSetCoordinates_C", nullptr));
    offload.reset();
  });
}

PetscErrorCode create(PC pc) {
  auto& operations = *pc->ops;
  operations.setfromoptions = set_from_options;
  operations.apply = apply<false>;
  operations.applytranspose = apply<true>;
  operations.matapply = [](PC self, Mat x, Mat y) {
    return with_offload(self, [&](Offload& o) { o.apply_to_columns(x, y); });
  };
  operations.destroy = destroy;
  operations.setup = [](PC self) { return with_offload(self, [](Offload& o) { o.set_up(); }); };
  operations.reset = [](PC self) { return with_offload(self, [](Offload& o) { o.reset(); }); };
  operations.view = [](PC self, PetscViewer viewer) {
    return with_offload(self, [&](Offload& o) { o.view(viewer); });
  };
  operations.presolve = [](PC self, KSP ksp, Vec /*b*/, Vec /*x*/) {
    return with_offload(self, [&](Offload& o) { o.begin_solve(ksp); });
  };
  operations.postsolve = [](PC self, KSP ksp, Vec /*b*/, Vec /*x*/) {
    return with_offload(self, [&](Offload& o) { o.end_solve(ksp); });
  };
  return guarded(PetscObjectComm(object(pc)), [&] {
    pc->data = new Offload(pc);
    check(PetscObjectComposeFunction(object(pc), "PCSetCoordinates_C", set_coordinates));
  });
}

bool registered = false;

PetscErrorCode finalize() {
  registered = false;
  return guarded(PETSC_COMM_WORLD, [] { publish_ledgers(MpiRanks(PETSC_COMM_WORLD), true); });
}

}  // namespace
}  // namespace gpuyard::petsc

/// Registers -pc_type offload in a PETSc that has already started. Every rank must call it.
extern "C" PetscErrorCode gpuyard_petsc_register() {
  using namespace gpuyard::petsc;
  return guarded(PETSC_COMM_SELF, [] {
    if (std::exchange(registered, true)) return;
    check(PCRegister("offload", create));
    watch_preonly_solvers();
    check(PetscRegisterFinalize(finalize));
  });
}

/// PETSc calls this function for -dll_append.
extern "C" PetscErrorCode PetscDLLibraryRegister_gpuyard_petsc() {
  return gpuyard_petsc_register();
}
