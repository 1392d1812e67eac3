// The engine's whole solve runs passes of a Krylov method, and judges each by the true residual.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "solve/accuracy.hpp"
#include "solve/engine.hpp"
#include "solve/names.hpp"

namespace gpuyard::solve {
namespace {

using Method = SolveOptions::Method;

// These are fractions of the residual that are left after a pass.
constexpr double poor_progress = 0.8;
constexpr double no_progress = 0.999;
constexpr int multigrid_stall_limit = 100;
/// A cycle that converges faster than this reduces the error about as much as the residual.
constexpr double fast_iterations_per_decade = 2;
constexpr double least_safe_size = 1e-100;

double largest_magnitude(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

}  // namespace

void Engine::multiply(const Buffer& y, const Buffer& x, bool transposed) {
  const Side& side = sides_[transposed ? 1 : 0];
  if (operator_.matrix) return side.matrix.apply("multiply", y, x, {});
  if (!operator_.on_host) {
    return side.cycle->hierarchy.levels.front().exact.apply("multiply", y, x, {});
  }
  Array<double> in(vectors_->size());
  Array<double> out(vectors_->size());
  timed(ledger_.seconds.copies, [&] { vectors_->download(in, x); });
  timed(operator_seconds_, [&] { operator_.on_host(in, out, transposed); });
  timed(ledger_.seconds.copies, [&] { vectors_->upload(y, out); });
}

Engine::Norms Engine::norms(const Side& side, const Buffer& vector) {
  const double plain = vectors_->norm(vector);
  return {plain, side.row_scales ? scaled_norm(side, vector) : plain};
}

double Engine::scaled_norm(const Side& side, const Buffer& vector) {
  vectors_->multiply_entries(scratch_, vector, side.device_row_scales);
  return vectors_->norm(scratch_);
}

Engine::Norms Engine::residual(bool transposed) {
  multiply(r_, x_, transposed);
  vectors_->axpby(r_, 1, b_, -1);
  return norms(sides_[transposed ? 1 : 0], r_);
}

Krylov& Engine::krylov() {
  context_.ranks.together([&] {
    if (krylov_ && krylov_method_ == method_) return;
    krylov_.reset();
    krylov_method_ = method_;
    const auto restart = static_cast<std::size_t>(options.restart);
    krylov_ = method_ == Method::cg ? make_cg(*vectors_)
              : method_ == Method::bicgstab
                  ? make_bicgstab(*vectors_)
                  : make_gmres(*vectors_, restart, method_ == Method::fgmres);
  });
  return *krylov_;
}

int Engine::improve(bool transposed, double norm, double target, int iterations_so_far) {
  Side& side = prepare(transposed, true);
  const int max_iterations = options.max_iterations - iterations_so_far;
  // Simpler preconditioners have long plateaus, and then converge.
  const bool multigrid = plan_.preconditioner() == SolveOptions::Preconditioner::multigrid;
  Pass pass{.multiply = [&](const Buffer& y, const Buffer& x) { multiply(y, x, transposed); },
            .precondition = [&](const Buffer& z, const Buffer& r,
                                double size) { precondition(side, z, r, size); },
            .measure = [&](const Buffer& r) { return vectors_->norm(r); },
            .x = x_,
            .r = r_,
            .norm = norm,
            .target = target,
            .max_iterations = max_iterations,
            .stall_limit = multigrid ? multigrid_stall_limit : max_iterations};
  if (monitor)
    pass.monitor = [&](int done, double left) { monitor(iterations_so_far + done, left); };
  if (side.row_scales) scale_rows_of(pass, side, transposed);
  krylov().run(pass);
  return pass.iterations;
}

// CG needs the symmetric system, so it only measures with scaled rows. The other methods minimise
// the residual, so they must iterate on the scaled system.
void Engine::scale_rows_of(Pass& pass, Side& side, bool transposed) {
  const auto cycle = [this, &side](const Buffer& z, const Buffer& r, double /*scaled_size*/) {
    precondition(side, z, r, side.real() == Real::fp32 ? vectors_->norm(r) : 1);
  };
  if (method_ == Method::cg) {
    pass.precondition = cycle;
    pass.measure = [this, &side](const Buffer& r) { return scaled_norm(side, r); };
    return;
  }
  vectors_->multiply_entries(r_, r_, side.device_row_scales);
  pass.multiply = [this, &side, transposed](const Buffer& y, const Buffer& x) {
    multiply(y, x, transposed);
    vectors_->multiply_entries(y, y, side.device_row_scales);
  };
  pass.precondition = [this, &side, cycle](const Buffer& z, const Buffer& r, double size) {
    vectors_->divide_entries(scratch_, r, side.device_row_scales);
    cycle(z, scratch_, size);
  };
}

double Engine::excess(Side& side, const Norms& r, const Norms& b, int iterations,
                      double absolute_tolerance) {
  if (r.plain <= absolute_tolerance) return 0;
  const double tolerance = std::max(options.relative_tolerance, 1e-30);
  const double plain = r.plain / std::max(tolerance * b.plain, absolute_tolerance);
  if (absolute_tolerance > tolerance * b.plain) return plain;
  const double of_residual = std::max(plain, r.scaled / (tolerance * b.scaled));
  const bool multigrid = plan_.preconditioner() == SolveOptions::Preconditioner::multigrid;
  if (of_residual > 1 || !multigrid || iterations == 0) return of_residual;

  const double per_decade = iterations_per_decade(iterations, r.scaled / b.scaled);
  const bool convection = plan_.has_convection();
  if (!side.row_scales && !convection && per_decade <= fast_iterations_per_decade)
    return of_residual;
  precondition(side, scratch_, r_, r.plain);
  const double correction = vectors_->norm(scratch_) / vectors_->norm(x_);
  return std::max(of_residual, error_excess(correction, per_decade, tolerance, convection));
}

bool Engine::is_rounding_noise(const Side& side, const Norms& r, const Norms& b) {
  const Matrix& matrix = *side.host_matrix;
  Array<double> x(matrix.csr.columns);
  vectors_->download(x, x_);
  matrix.complete(x);
  double squares = 0;
  for (std::size_t row = 0; row < matrix.rows(); ++row) {
    double terms = 0;
    matrix.csr.for_row(row,
                       [&](Index column, double value) { terms += std::abs(value * x[column]); });
    if (side.row_scales) terms *= (*side.row_scales)[row];
    squares += terms * terms;
  }
  return at_rounding_level(r.scaled, std::sqrt(context_.ranks.total(squares)) + b.scaled, b.scaled);
}

std::optional<std::string> Engine::strengthen_cycle(bool transposed) {
  if (plan_.rebuild_if_reused()) {
    unload();
    return "the reused hierarchy stalled, and was rebuilt";
  }
  const Side& side = sides_[transposed ? 1 : 0];
  if (side.state == Side::State::refreshed) {
    ledger_.host_refresh_reason = "the hierarchy that the device recomputed stalled";
    restore_on_host();
    return "the reused hierarchy stalled, and its smoothers were chosen again";
  }
  if (side.real() == Real::fp32 && !std::exchange(single_failed_, true)) {
    return "the cycle stalled in single precision, so it now runs in double precision";
  }
  return std::nullopt;
}

std::optional<std::string> Engine::change_course(bool transposed) {
  if (auto change = strengthen_cycle(transposed)) return change;
  if (options.method == Method::automatic && method_ == Method::cg) {
    method_ = Method::gmres;
    return "cg stalled, so the solver changed to gmres";
  }
  if (plan_.fall_back_to_jacobi()) {
    unload();
    return "multigrid stalled, so the solver changed to jacobi";
  }
  return std::nullopt;
}

SolveResult Engine::iterate(bool transposed, double absolute_tolerance) {
  Side& side = sides_[transposed ? 1 : 0];
  if (plan_.is_symmetric()) vectors_->project_out(b_, null_basis_, null_count_);
  const Norms b = norms(side, b_);
  if (b.plain == 0) vectors_->copy(x_, b_);
  Norms r = residual(transposed);
  if (!std::isfinite(r.plain + b.plain + r.scaled)) {
    throw NotFinite("the right-hand side or the first guess is not finite, or too large to square");
  }
  if (monitor) monitor(0, r.scaled);

  SolveResult result;
  double left = excess(side, r, b, 0, absolute_tolerance);
  std::pair<double, int> last_halved{r.scaled, 0};
  while (!(left <= 1) && result.iterations < options.max_iterations) {
    const double before = r.scaled;
    vectors_->copy(best_, x_);
    // A later pass aims well past its target, so that its progress tells a stall from success.
    const double target = before / left / (result.iterations == 0 ? 1 : 2);
    result.iterations += improve(transposed, before, target, result.iterations);
    r = residual(transposed);
    const bool out_of_iterations = result.iterations >= options.max_iterations;
    // CG's residual may grow while its error falls, so a caller's own few iterations stand.
    if (!(r.scaled <= before) && !(out_of_iterations && std::isfinite(r.scaled))) {
      vectors_->copy(x_, best_);
      r = residual(transposed);
    }
    left = excess(side, r, b, result.iterations, absolute_tolerance);
    if (r.scaled < last_halved.first / 2) last_halved = {r.scaled, result.iterations};
    if (left <= 1 || r.scaled <= poor_progress * before) continue;
    if (is_rounding_noise(side, r, b)) {
      result.notes.emplace_back("the residual is as small as rounding allows");
      left = 0;
    } else if (out_of_iterations) {
      break;
    } else if (auto change = change_course(transposed)) {
      result.notes.push_back(std::move(*change));
    } else if (r.scaled > no_progress * before ||
               (stop_when_slow && result.iterations - last_halved.second > stall_iterations)) {
      result.notes.emplace_back("the residual stopped falling");
      break;
    }
  }
  result.converged = left <= 1;
  if (!result.converged && result.iterations >= options.max_iterations) {
    result.notes.push_back(
        fmt::format("the limit of {} iterations was reached", options.max_iterations));
  }
  result.relative_residual = b.plain > 0 ? r.plain / b.plain : 0;
  result.method = fmt::format("{} with {}", name_of(method_), name_of(plan_.preconditioner()));
  return result;
}

SolveResult Engine::solve(std::span<const double> b, std::span<double> x, bool transposed) {
  begin_solve();
  prepare(transposed, true);
  if (b.size() != vectors_->size() || x.size() != b.size()) {
    throw InputError(
        fmt::format("the matrix has {} rows, the right-hand side {} and the solution {}",
                    vectors_->size(), b.size(), x.size()));
  }
  // The squares in a norm would underflow, and a tiny right-hand side would pass for zero. So such
  // a system is solved at a size of 1, and from no first guess, which that scaling could overflow.
  const double largest = context_.ranks.largest(largest_magnitude(b));
  const double unit = largest > 0 && largest < least_safe_size ? largest : 1;
  std::vector<double> enlarged;
  if (unit != 1) {
    for (const double value : b) enlarged.push_back(value / unit);
    b = enlarged;
    std::ranges::fill(x, 0);
  }
  timed(ledger_.seconds.copies, [&] {
    vectors_->upload(b_, b);
    vectors_->upload(x_, x);
  });
  SolveResult result;
  timed(ledger_.seconds.device,
        [&] { result = iterate(transposed, options.absolute_tolerance / unit); });
  timed(ledger_.seconds.copies, [&] { vectors_->download(x, x_); });
  if (unit != 1) {
    for (double& value : x) value *= unit;
  }
  context_.agree();
  plan_.report_iterations(result.iterations);
  ledger_.iterations += static_cast<std::uint64_t>(result.iterations);
  ledger_.relative_tolerance = options.relative_tolerance;
  return result;
}

}  // namespace gpuyard::solve
