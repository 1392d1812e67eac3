#include "gpuyard/solve.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/file.hpp"
#include "base/text.hpp"
#include "command.hpp"
#include "destinations.hpp"
#include "solve/io/files.hpp"
#include "solve/io/memory.hpp"
#include "solve/ledger.hpp"
#include "solve/names.hpp"
#include "status_line.hpp"

namespace gpuyard::cli::commands {
namespace {

using namespace gpuyard::solve;

struct Arguments {
  std::string matrix;
  std::optional<std::string> rhs;
  std::optional<std::string> out;
  std::optional<std::string> device;
  std::optional<std::string> near_null;
  std::optional<std::string> null_space;
  std::string method = "auto";
  std::string preconditioner = "auto";
  std::string precision = "auto";
  SolveOptions options;
};

System load_system(const std::string& name) {
  constexpr std::string_view prefix = "poisson:";
  constexpr std::size_t largest_side = 670;  // 7 N^3 entries must stay below 2^31
  if (!name.starts_with(prefix)) return read_system(name);
  const auto side = parse_integer<std::size_t>(name.substr(prefix.size()));
  if (!side || *side < 1 || *side > largest_side) {
    throw InputError(fmt::format("'{}': the N of poisson:N is from 1 to {}", name, largest_side));
  }
  const std::size_t rows = *side * *side * *side;
  require_memory_for(rows, 7 * rows - 6 * *side * *side, name + ": ");
  return {poisson(*side)};
}

/// Puts the right-hand side into `system`, and returns where it came from.
std::string load_right_hand_side(const Arguments& arguments, System& system) {
  const std::size_t rows = system.matrix.rows();
  std::vector<double>& b = system.right_hand_side;
  if (arguments.rhs) {
    auto vectors = read_vectors(*arguments.rhs, rows);
    if (vectors.size() != 1) {
      throw InputError(fmt::format("{} has {} columns; a right-hand side has one", *arguments.rhs,
                                   vectors.size()));
    }
    b = std::move(vectors.front());
    return *arguments.rhs;
  }
  if (b.empty()) {
    b.assign(rows, 1);
    return "ones";
  }
  if (b.size() != rows) {
    throw InputError(
        fmt::format("{}: the matrix has {} rows, and the vector after it {}; give --rhs",
                    arguments.matrix, rows, b.size()));
  }
  return arguments.matrix;
}

SolveOptions load_options(const Arguments& arguments, std::size_t rows) {
  SolveOptions options = arguments.options;
  options.method = parse_choice<SolveOptions::Method>(arguments.method);
  options.preconditioner = parse_choice<SolveOptions::Preconditioner>(arguments.preconditioner);
  options.precision = parse_choice<SolveOptions::Precision>(arguments.precision);
  if (arguments.near_null) options.near_null_space = read_vectors(*arguments.near_null, rows);
  if (arguments.null_space) options.null_space = read_vectors(*arguments.null_space, rows);
  return options;
}

Device open_device(const std::optional<std::string>& selector) {
  if (selector) return Device::open(*selector);
  for (const DeviceInfo& device : probe_devices().devices) {
    if (device.device_class == DeviceClass::gpu && device.fp64) return Device::open(device.id);
  }
  Output::warning("there is no GPU, so the CPU device solves; pass --device cpu to choose it");
  return Device::open("cpu");
}

int run(const Arguments& arguments, const Output& output) {
  require_distinct({arguments.out}, {arguments.matrix, arguments.rhs, arguments.near_null});
  if (arguments.out) require_writable(*arguments.out, "the solution");
  StatusLine status("Reading " + arguments.matrix);
  System system = load_system(arguments.matrix);
  const std::string source = load_right_hand_side(arguments, system);
  const Csr& matrix = system.matrix;
  const std::vector<double>& b = system.right_hand_side;
  SolveOptions options = load_options(arguments, matrix.rows());
  Solver solver(open_device(arguments.device), std::move(options));

  status.set("Setting up the solver");
  const Stopwatch watch;
  solver.set_matrix(matrix.view());
  const double setup_seconds = watch.seconds();
  std::vector<double> x(b.size());
  status.set("Solving");
  const SolveResult result = solver.solve(b, x);
  const double solve_seconds = watch.seconds() - setup_seconds;

  if (arguments.out && result.converged) write_user_file(*arguments.out, format_vector(x));

  const Json ledger = ledger_json(solver.ledger());
  output.result(
      Json::document({{"converged", result.converged},
                      {"iterations", result.iterations},
                      {"relative_residual", result.relative_residual},
                      {"method", result.method},
                      {"notes", result.notes},
                      {"rows", matrix.rows()},
                      {"entries", matrix.values.size()},
                      {"right_hand_side", source},
                      {"setup_seconds", setup_seconds},
                      {"solve_seconds", solve_seconds},
                      {"ledger", ledger}}),
      fmt::format("{}: {} rows, {} entries\nright-hand side: {}\n{} after {} of {}: relative "
                  "residual {:.2e}\n"
                  "set-up {:.3f} s, solve {:.3f} s\nledger:\n{}",
                  printable(arguments.matrix), matrix.rows(), matrix.values.size(),
                  printable(source), result.converged ? "converged" : "NOT CONVERGED",
                  counted(static_cast<std::size_t>(result.iterations), "iteration"), result.method,
                  result.relative_residual, setup_seconds, solve_seconds, ledger_text(ledger)));
  if (!result.converged) {
    throw Error(
        fmt::format("the solve did not converge{}: {}. If the matrix is singular, the "
                    "right-hand side must lie in its range",
                    arguments.out ? ", so no solution was written" : "", join(result.notes, "; ")));
  }
  for (const auto& note : result.notes) Output::warning(note);
  return 0;
}

}  // namespace

void solve(Command& program) {
  Command command =
      program.add("solve", "Solve a sparse linear system on a device",
                  "  gpuyard solve poisson:100\n"
                  "  gpuyard solve bar.mtx --block-size 3 --near-null modes.mtx -o x.mtx");
  command.errors_are_failures();
  auto& arguments = command.arguments<Arguments>();
  SolveOptions& options = arguments.options;
  command
      .option("MATRIX", arguments.matrix,
              "A Matrix Market or PETSc binary file, or poisson:N for an N^3 grid")
      .required();
  command
      .option("--rhs", arguments.rhs,
              "The right-hand side (default: the matrix file's own, or else ones)")
      .value_name("FILE");
  command.option("-o,--out", arguments.out, "Write the solution as Matrix Market")
      .value_name("FILE");
  command
      .option("--device", arguments.device,
              "The device to use: hip:N, cuda:N, opencl:N, a PCI address, or cpu")
      .value_name("DEVICE");
  command
      .option("--tolerance,--rtol", options.relative_tolerance,
              "The limit of the true residual, relative to the right-hand side")
      .value_name("FRACTION")
      .between(0, 1);
  command.option("--max-iterations", options.max_iterations, "Give up after this many iterations")
      .value_name("N");
  command.option("--method", arguments.method, "The Krylov method")
      .one_of(names_of(options.method));
  command
      .option("--restart", options.restart, "Restart GMRES and FGMRES after this many iterations")
      .value_name("N");
  command.option("--preconditioner", arguments.preconditioner, "The preconditioner")
      .one_of(names_of(options.preconditioner));
  command.option("--precision", arguments.precision, "The precision of the preconditioner")
      .one_of(names_of(options.precision));
  command.option("--block-size", options.block_size, "The number of unknowns for each node")
      .value_name("N");
  command
      .option("--near-null", arguments.near_null, "Vectors for multigrid, such as rigid-body modes")
      .value_name("FILE");
  command.option("--null-space", arguments.null_space, "Vectors to remove from a singular system")
      .value_name("FILE");
  command.on_run([&arguments](const Output& output) {
    try {
      return run(arguments, output);
    } catch (const std::bad_alloc&) {
      throw InputError(
          fmt::format("{}: solving it needs more than the {} of memory that this process may use",
                      arguments.matrix, format_bytes(usable_memory_bytes())));
    }
  });
}

}  // namespace gpuyard::cli::commands
