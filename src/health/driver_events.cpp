#include "health/driver_events.hpp"

#include <poll.h>

#include <set>

#include "host/guard.hpp"
#include "node/error_counters.hpp"
#include "node/inventory_json.hpp"
#include "node/vendor.hpp"

namespace gpuyard::health {
namespace {

constexpr std::string_view events_name = "watching the drivers' events";
constexpr int poll_milliseconds = 50;

void describe_event(JsonFields& field, node::LogEvent& event) {
  field.converted(
      "fault", event.fault,
      [](const auto& fault) {
        return static_cast<int>(fault.value_or(node::Fault::logged_harmless));
      },
      [](const Json& number) { return static_cast<node::Fault>(number.as<int>()); });
  field("device", event.device);
  field("meaning", event.meaning);
  field("blames_program", event.blames_program);
  field("pid", event.pid);
  field("program", event.program);
}

}  // namespace

DriverEvents::DriverEvents(const Root& root, const std::vector<Gpu>& gpus, Deadline deadline)
    : call_("watch_events",
            Json::object({{"root", host::root_json(root)}, {"gpus", to_json(gpus)}})) {
  call_.next(deadline, events_name);
}

std::vector<node::LogEvent> DriverEvents::take() {
  return take(Deadline::after(Seconds(4e-3 * poll_milliseconds)));
}

std::vector<node::LogEvent> DriverEvents::take(Deadline settled) {
  std::vector<node::LogEvent> events;
  try {
    while (const auto reply = call_.next(settled, events_name)) {
      JsonFields fields(*reply);
      describe_event(fields, events.emplace_back());
    }
  } catch (const Timeout&) {
    return events;  // The helper has nothing more to say, and goes on waiting.
  }
  return events;
}

void serve_driver_events(const Json& request) {
  const Root root = host::root_from_json(request["root"]);
  std::vector<std::unique_ptr<node::EventSource>> sources;
  for (const Gpu& gpu : from_json<std::vector<Gpu>>(request["gpus"])) {
    if (!node::has_error_counters(gpu) || gpu.unresponsive) continue;
    try {
      sources.push_back(node::vendor_of(gpu.vendor).open_events(root, gpu));
    } catch (const Unavailable&) {
      continue;  // The log is listed as not covered in any case.
    }
  }
  send_reply(Json::object({{"sources", sources.size()}}));

  // Nobody reads the replies until the end, so a storm of one event must not fill the pipe.
  std::set<std::string> sent;
  pollfd caller{helper_reply_fd, 0, 0};
  while (!sources.empty() && ::poll(&caller, 1, poll_milliseconds) <= 0) {
    for (const auto& source : sources) {
      for (node::LogEvent& event : source->take()) {
        JsonFields fields;
        describe_event(fields, event);
        const Json reply = fields.take();
        if (sent.insert(reply.dump()).second) send_reply(reply);
      }
    }
  }
}

}  // namespace gpuyard::health
