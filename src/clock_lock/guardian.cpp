#include "clock_lock/guardian.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/environment.hpp"
#include "base/helper.hpp"
#include "base/text.hpp"

namespace gpuyard::clock_lock {
namespace {

/// Long enough for a driver to start eight GPUs, and for another guardian to finish restoring.
constexpr Seconds reply_timeout{120};

std::string guardian_program() {
  return helper_program().replace_filename("gpuyard-guardian");
}

void require_writable(const Root& root) {
  require_permission_to_change("change clocks");
  if (root.kind() != Root::Kind::archive) return;
  throw InputError(fmt::format("{} is an archive, which is read-only", root.location().native()));
}

bool needs_sudo(const Root& root) {
  return root.is_live() && ::geteuid() != 0;
}

/// If the calling program has closed a standard stream, a new descriptor takes its number. Whatever
/// the program then printed would reach the guardian, which would end the lock.
UniqueFd above_standard_streams(const UniqueFd& file) {
  UniqueFd moved(::fcntl(file.get(), F_DUPFD_CLOEXEC, 3));
  if (!moved) throw_errno("cannot open a descriptor for the guardian");
  return moved;
}

Json request_for(std::string_view action) {
  return Json::object({{"do", action}});
}

bool nothing_journalled(const Root& root) {
  // Through sudo the guardian ignores the environment, and keeps its journal beside the claims.
  auto directory = needs_sudo(root) ? StateDirectory::claims(root, StateDirectory::Missing::leave)
                                    : StateDirectory::journal(root, StateDirectory::Missing::leave);
  return !directory || Journal(root, std::move(*directory)).gpus().empty();
}

}  // namespace

Guardian::Guardian(Root root)
    : root_(std::move(root)), owner_(::getpid()), through_sudo_(needs_sudo(root_)) {
  require_writable(root_);
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw_errno("cannot make a socket for the guardian");
  }
  UniqueFd theirs(ends[1]);
  socket_ = above_standard_streams(UniqueFd(ends[0]));
  theirs = above_standard_streams(theirs);
  printed_ = above_standard_streams(memory_file());
  channel_ = std::make_unique<Channel>(socket_.get(), socket_.get());

  // The sudoers rule allows no argument, so whoever gives one is trusted.
  std::vector<std::string> argv{guardian_program(), "--root", absolute(root_.location())};
  if (through_sudo_) {
    if (!find_program("sudo"))
      throw Unavailable("only root can change clocks, and there is no sudo");
    argv = {"sudo", "-n", "--", guardian_program()};
  }
  process_ = std::make_unique<Process>(
      ProcessSpec{.argv = std::move(argv),
                  .descriptors = {{0, theirs.get()}, {1, theirs.get()}, {2, printed_.get()}},
                  .own_session = true});
}

Guardian::~Guardian() {
  if (is_mine()) ::shutdown(socket_.get(), SHUT_WR);
  process_->detach();
}

bool Guardian::is_mine() const {
  return ::getpid() == owner_;
}

std::optional<LockReport> Guardian::try_ask(const Json& request, std::string_view what) {
  if (!channel_->send(request)) return std::nullopt;
  std::optional<Json> reply;
  try {
    reply = channel_->receive(Deadline::after(reply_timeout), what);
  } catch (const Timeout& error) {
    ::shutdown(socket_.get(), SHUT_RDWR);
    throw Timeout(
        fmt::format("{}; a driver hangs, and the guardian will restore the clocks when it answers",
                    error.what()));
  }
  if (!reply) return std::nullopt;
  if (reply->contains("error")) throw Error(reply->get<std::string>("error"));
  return from_json<LockReport>(*reply);
}

std::string Guardian::last_words() {
  const auto status = process_->wait(Deadline::after(Seconds(5)));
  const std::string printed(trim(file_tail(printed_.get(), 400)));
  if (through_sudo_ && status && status->code == 1) {
    return fmt::format(
        "only root can change clocks, and `sudo -n {}` was refused ({}); run this under sudo, or "
        "have an administrator install gpuyard's sudoers rule",
        guardian_program(), printed);
  }
  return fmt::format("the guardian {}{}{}", status ? status->describe() : "stopped answering",
                     printed.empty() ? "" : ": ", printed);
}

LockReport Guardian::ask(const Json& request, std::string_view what) {
  auto report = try_ask(request, what);
  if (!report) throw Unavailable(last_words());
  return std::move(*report);
}

LockReport Guardian::recover_in_its_place() {
  const auto locked = std::exchange(locked_, {});
  const bool left = std::ranges::any_of(
      locked, [&](const PciAddress& pci) { return read_lock_record(root_, pci).has_value(); });
  try {
    return left ? Guardian(root_).recover() : LockReport{};
  } catch (const Error& error) {
    throw Error(fmt::format(
        "{}, and the clocks may still be locked: {}\nAs root, run `gpuyard clocks recover`.",
        last_words(), error.what()));
  }
}

LockReport Guardian::lock(const std::vector<LockRequest>& requests) {
  const Holder holder{
      .pid = ::getpid(),
      .uid = ::getuid(),
      .slurm_job = parse_integer<std::uint32_t>(environment("SLURM_JOB_ID").value_or("")),
      .since_unix_seconds = std::time(nullptr)};
  const Json gpus = Json::array(requests, [](const LockRequest& request) {
    return Json::object({{"pci", to_string(request.pci)}, {"target", to_string(request.target)}});
  });
  auto report = try_ask(request_for("lock").set("holder", to_json(holder)).set("gpus", gpus),
                        "locking the clocks");
  for (const LockRequest& request : requests) locked_.push_back(request.pci);
  if (report) return std::move(*report);

  const std::string why = last_words();
  if (process_->wait(Deadline::after(Seconds(0))).value_or(ExitStatus{}).code != 1) {
    recover_in_its_place();
  }
  throw Unavailable(why);
}

LockReport Guardian::release() {
  if (auto report = try_ask(request_for("release"), "restoring the clocks")) {
    locked_.clear();
    left_any_alone_ = !report->left_alone.empty();
    return std::move(*report);
  }
  const std::string why = last_words();
  LockReport report = recover_in_its_place();
  left_any_alone_ = !report.left_alone.empty();
  report.warnings.push_back(why + " before the lock was released; the clocks were restored");
  return report;
}

LockReport Guardian::keep() {
  return ask(request_for("keep"), "keeping the lock");
}

LockReport Guardian::recover() {
  return ask(request_for("recover"), "restoring the clocks");
}

LockReport Guardian::unlock(const std::vector<PciAddress>& gpus) {
  const Json names = Json::array(gpus, [](const PciAddress& pci) { return to_string(pci); });
  return ask(request_for("unlock").set("gpus", names), "restoring the clocks");
}

LockReport recover_clocks(const Root& root) {
  require_writable(root);
  return nothing_journalled(root) ? LockReport{} : Guardian(root).recover();
}

LockReport unlock_clocks(const Root& root, const std::vector<Gpu>& gpus) {
  require_writable(root);
  std::vector<PciAddress> addresses;
  bool noticed = false;
  for (const Gpu& gpu : gpus) {
    addresses.push_back(gpu.pci);
    noticed = noticed || read_lock_record(root, gpu.pci);
  }
  return !noticed && nothing_journalled(root) ? LockReport{} : Guardian(root).unlock(addresses);
}

}  // namespace gpuyard::clock_lock
