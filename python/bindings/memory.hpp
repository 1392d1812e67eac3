#pragma once

#include <cstdint>
#include <vector>

#include "interpreter.hpp"

namespace gpuyard::python {

/// The bytes of a buffer or a DLPack tensor. Its owner can neither free nor move them while this
/// lives.
struct Memory {
  /// Throws TypeError, or InputError where they are not contiguous or are Python objects.
  explicit Memory(nb::handle owner);

  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  bool read_only = false;
  const char* api = nullptr;  ///< "cuda" or "hip"; null on the host
  int device = 0;
  std::shared_ptr<void> hold;  ///< to be dropped under the interpreter's lock
};

/// The numbers of an integer array or a sequence, row by row. With no `columns` it is flat. Throws
/// TypeError for other types, and InputError for a wrong shape or a negative number.
std::vector<std::uint64_t> whole_numbers(nb::handle table, std::size_t columns = 0);

}  // namespace gpuyard::python
