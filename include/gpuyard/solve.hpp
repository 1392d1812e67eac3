#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpuyard/device.hpp"

namespace gpuyard {

namespace solve {
class Engine;
}

/// A SparseMatrixView refers to a square matrix in compressed sparse row format, in memory that the
/// caller owns. A row's columns may come in any order, and repeated ones add up.
struct SparseMatrixView {
  std::span<const std::uint32_t> offsets;  ///< There is one more offset than there are rows.
  std::span<const std::uint32_t> columns;
  std::span<const double> values;
};

struct SolveOptions {
  enum class Method { automatic, cg, gmres, fgmres, bicgstab };
  enum class Preconditioner { automatic, multigrid, chebyshev, jacobi, none };
  enum class Precision { automatic, fp32, fp64 };

  /// Reuse decides whether the multigrid interpolation is kept when only a matrix's values change.
  enum class Reuse {
    adaptive,  ///< The interpolation is kept until iterations grow by `rebuild_growth`.
    always,
    never,
  };

  Method method = Method::automatic;
  Preconditioner preconditioner = Preconditioner::automatic;
  Precision precision = Precision::automatic;  ///< Only the cycle's precision varies.
  Reuse reuse = Reuse::adaptive;
  double rebuild_growth = 1.5;

  /// A solve has converged when the true residual is within either tolerance. The relative one must
  /// also hold with each row divided by its largest entry.
  double relative_tolerance = 1e-8;
  double absolute_tolerance = 0;
  int max_iterations = 10000;
  int restart = 30;  ///< GMRES and FGMRES restart after this many iterations.
  /// This many steps precede and follow the coarse correction. Coarse levels take up to two more.
  int smoother_degree = 2;
  int block_size = 1;  ///< A node has this many unknowns.

  /// Multigrid represents these vectors well, such as rigid-body modes. The default is constants.
  std::vector<std::vector<double>> near_null_space;
  /// These vectors are removed from the solution, and from the right-hand side of a symmetric
  /// system.
  std::vector<std::vector<double>> null_space;

  /// A solver that needs more device memory than this throws OutOfDeviceMemory.
  std::optional<std::uint64_t> memory_limit_bytes;
};

/// A Ledger records what a device did, and where the time went.
struct Ledger {
  struct Times {
    double host_setup = 0;    ///< The host built hierarchies and compiled kernels.
    double host_refresh = 0;  ///< The host did its part of a refresh for new values.
    double copies = 0;        ///< Matrices and vectors moved to or from the device.
    double device = 0;        ///< The device ran cycles, Krylov methods and refreshes.
  };

  struct Level {
    std::uint64_t rows = 0;
    std::uint64_t entries = 0;
    std::string smoother;  ///< This is "chebyshev", "gauss-seidel", "jacobi" or "direct".
  };

  bool offloaded = false;
  std::optional<std::string> device;
  std::optional<DeviceClass> device_class;
  std::optional<std::string> fallback_reason;
  double device_flops = 0;
  double host_flops = 0;  ///< The flops of the set-up are not counted.
  std::uint64_t launches = 0;
  std::uint64_t bytes_to_device = 0;
  std::uint64_t bytes_to_host = 0;
  std::uint64_t matrix_uploads = 0;  ///< This counts uploads of the caller's matrices.
  std::uint64_t value_updates = 0;   ///< This counts the uploads that moved only values.
  std::uint64_t hierarchy_builds = 0;
  /// This counts the times that the device recomputed the hierarchy for new values.
  std::uint64_t device_refreshes = 0;
  /// This says why the host last had to do that instead.
  std::optional<std::string> host_refresh_reason;
  std::uint64_t levels = 0;
  std::optional<std::string> cycle_precision;
  Times seconds;
  std::uint64_t iterations = 0;              ///< This counts the iterations of all whole solves.
  std::optional<double> relative_tolerance;  ///< The last whole solve had this tolerance.
  std::vector<Level> level_table;            ///< The finest level comes first.

  [[nodiscard]] double device_flop_share() const {
    return device_flops > 0 ? device_flops / (device_flops + host_flops) : 0;
  }
};

struct SolveResult {
  bool converged = false;
  int iterations = 0;
  double relative_residual = 0;    ///< The true residual is recomputed in double.
  std::string method;              ///< An example is "cg with multigrid".
  std::vector<std::string> notes;  ///< Notes tell of each change of method, and why a solve ended.
};

/// A Solver solves sparse linear systems on one device. It is not thread-safe.
class Solver {
 public:
  /// Throws Unavailable for a device without double precision, and InputError for a bad option.
  explicit Solver(const Device& device, SolveOptions options = {});
  Solver(Solver&&) noexcept;
  Solver& operator=(Solver&&) noexcept;
  ~Solver();

  /// Copies the matrix and sets the solver up. If its pattern is that of the last one, only values
  /// are uploaded, and the device recomputes the hierarchy. Throws InputError for a malformed
  /// matrix, and OutOfDeviceMemory.
  void set_matrix(const SparseMatrixView& matrix);

  /// Takes `solution` as the first guess, and leaves the best solution that it found there.
  SolveResult solve(std::span<const double> right_hand_side, std::span<double> solution);

  [[nodiscard]] Ledger ledger() const;

 private:
  std::unique_ptr<solve::Engine> engine_;
};

}  // namespace gpuyard
