#include "fleet/run/supervised_job.hpp"

#include <fmt/format.h>

#include "base/base64.hpp"
#include "base/text.hpp"
#include "fleet/run/protocol.hpp"

namespace gpuyard::fleet {

SupervisedJob::SupervisedJob(Scheduler& scheduler, JobSpec spec, Json request,
                             Seconds silence_timeout)
    : start_timeout_(spec.start_timeout),
      silence_timeout_(silence_timeout),
      deadline_(Deadline::after(spec.start_timeout)) {
  request.set("host", spec.host).set("beat_seconds", silence_timeout.count() / 6);
  spec.request = to_base64(request.dump());
  job_ = scheduler.start(spec);
}

std::vector<Json> SupervisedJob::poll() {
  std::vector<Json> messages;
  if (over()) return messages;
  const RemoteJob::Update update = job_->poll();
  lines_.append(update.output);
  for (bool more = true; more;) {
    try {
      const auto line = lines_.next();
      more = line.has_value();
      if (line) take(*line, messages);
    } catch (const InputError& error) {
      last_output_ = error.what();
    }
  }
  if (update.ended || deadline_.passed()) {
    if (!complete_ && failure_.empty()) failure_ = explain(update);
    job_.reset();
  }
  return messages;
}

void SupervisedJob::take(std::string_view line, std::vector<Json>& messages) {
  if (!line.starts_with(message_marker)) {
    if (!trim(line).empty()) last_output_ = trim(line).substr(0, 300);
    return;
  }
  Json message = Json::parse(line.substr(message_marker.size()), "its answer");
  started_ = true;
  complete_ = complete_ || message.contains("last");
  deadline_ =
      Deadline::after(complete_ ? std::min(silence_timeout_, Seconds(10)) : silence_timeout_);
  if (message.contains("error")) failure_ = message.get<std::string>("error");
  if (!message.members().empty()) messages.push_back(std::move(message));
}

std::string SupervisedJob::explain(const RemoteJob::Update& update) const {
  std::vector<std::string> parts{
      update.ended ? started_ ? "its job ended early" : "its job could not start"
      : started_   ? fmt::format("it sent nothing for {:g} s", silence_timeout_.count())
                   : fmt::format("its job did not start within {:g} s", start_timeout_.count()),
      last_output_, update.remark};
  std::erase(parts, "");
  return join(parts, ": ");
}

}  // namespace gpuyard::fleet
