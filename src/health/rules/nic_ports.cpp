// This rule holds each NIC's port to the like ports of the node. One node cannot tell a port that
// never had a cable from one whose cable was dead at boot, so that is a warning here. `fleet
// compare` fails it, where like nodes have the port up.

#include <fmt/format.h>

#include "health/rule.hpp"
#include "host/parse.hpp"
#include "node/discovery.hpp"

namespace gpuyard::health {
namespace {

class PortCheck {
 public:
  PortCheck(CheckContext& context, const Nic& nic, const NicPort& port)
      : context_(context), nic_(nic), port_(port) {
    for (const Nic& other : context.inventory.nics) {
      if (other.board_id.optional() != nic.board_id.optional() ||
          other.model.optional() != nic.model.optional() ||
          other.virtual_function != nic.virtual_function) {
        continue;
      }
      for (const NicPort& peer : other.ports) {
        const bool alike =
            peer.number == port.number && peer.link_layer.optional() == port.link_layer.optional();
        if (alike && &peer != &port) peers_.push_back(&peer);
      }
    }
  }

  void run() {
    if (!context_.needs(port_.state, Fault::nic_port_failed)) return;
    if (port_.is_active()) return check_rate();
    if (nic_.virtual_function) return;  // A host leaves these down until a guest takes them.
    if (port_.state == std::string("init") || port_.state == std::string("armed")) {
      return report(Fault::nic_port_unmanaged,
                    "has its link up, and stays in the state " + *port_.state);
    }
    check_down();
  }

 private:
  void check_down() {
    const auto active =
        static_cast<std::size_t>(std::ranges::count_if(peers_, &NicPort::is_active));
    const std::size_t down = peers_.size() - active + 1;
    const bool infiniband = port_.link_layer == std::string("InfiniBand");
    const auto losses =
        context_.root.number(node::port_directory(nic_, port_) + "/counters/link_downed");
    const bool lost_its_link = context_.has(losses, Fault::nic_port_failed) && *losses > 0;
    const std::string evidence =
        fmt::format("is {} ({}){}, and {} of {} comparable ports are active", *port_.state,
                    port_.physical_state.value_or("no link"),
                    lost_its_link ? " after it lost its link" : "", active, peers_.size());
    // An administrator disables an InfiniBand port on purpose. An Ethernet port reads as disabled
    // whenever it is down, and counts a loss when its interface is taken down too.
    const bool failed =
        infiniband ? port_.physical_state != std::string("disabled") : active > down;
    if (lost_its_link)
      return report(failed ? Fault::nic_port_failed : Fault::nic_port_idle, evidence);
    // Where only one of each card's two ports has a cable, half of the ports are down by design.
    const bool stands_out = active > 0 && (down != active || down == 1);
    if (stands_out || (infiniband && !has_active_infiniband()))
      report(Fault::nic_port_idle, evidence);
  }

  void check_rate() {
    if (!context_.needs(port_.rate_gbit_per_s, Fault::nic_slow)) return;
    const double rate = *port_.rate_gbit_per_s;
    double best = rate;
    std::size_t faster = 0;
    std::size_t active = 0;
    for (const NicPort* peer : peers_) {
      if (!peer->is_active()) continue;
      ++active;
      faster += peer->rate_gbit_per_s.value_or(rate) > rate ? 1 : 0;
      best = std::max(best, peer->rate_gbit_per_s.value_or(rate));
    }
    if (faster == 0) return;
    // A node's one Ethernet port for storage or management may well be slower than its rails.
    const bool alone = faster == active && faster >= 2 &&
                       (nic_.board_id || port_.link_layer == std::string("InfiniBand"));
    report(alone ? Fault::nic_slow : Fault::nic_rates_differ,
           fmt::format("runs at {} Gb/s, and {} comparable ports at up to {}", rate, faster, best));
  }

  [[nodiscard]] bool has_active_infiniband() const {
    return std::ranges::any_of(context_.inventory.nics, [](const Nic& nic) {
      return std::ranges::any_of(nic.ports, [](const NicPort& port) {
        return port.is_active() && port.link_layer == std::string("InfiniBand");
      });
    });
  }

  void report(Fault fault, const std::string& evidence) {
    context_.report(
        {.fault = fault,
         .nic = nic_.name,
         .evidence = fmt::format("port {} of {} {}", port_.number, nic_.name, evidence)});
  }

  CheckContext& context_;
  const Nic& nic_;
  const NicPort& port_;
  std::vector<const NicPort*> peers_;
};

void check_verbs_devices(CheckContext& context) {
  const std::string directory = "/sys/class/infiniband_verbs/";
  if (!context.root.exists("/dev/null")) return;  // The capture does not hold /dev.
  for (const std::string& name : host::names_in(context.root, directory)) {
    const std::string device = context.root.text(directory + name + "/ibdev").value_or("");
    const auto& nics = context.inventory.nics;
    const auto nic = std::ranges::find(nics, device, &Nic::name);
    const std::string file = "/dev/infiniband/" + name;
    if (nic == nics.end() || !nic->has_active_port() || context.root.exists(file)) continue;
    context.report({.fault = Fault::verbs_device_missing,
                    .nic = device,
                    .evidence = fmt::format("{} is active, and there is no {}", device, file)});
  }
}

}  // namespace

namespace rules {

void nic_ports(CheckContext& context) {
  for (const Nic& nic : context.inventory.nics) {
    for (const NicPort& port : nic.ports) PortCheck(context, nic, port).run();
  }
  check_verbs_devices(context);
}

}  // namespace rules
}  // namespace gpuyard::health
