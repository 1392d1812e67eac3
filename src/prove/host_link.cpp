#include "prove/host_link.hpp"

#include <fmt/format.h>

namespace gpuyard::proving {
namespace {

void add_hop(const node::PcieHop& hop, HostLink& path) {
  const PcieLink& own = hop.link;
  if (!own.max_width || !own.max_speed_gt_per_s) return;
  const bool hidden = !hop.port_max_width || !hop.port_max_speed_gt_per_s;

  const Reading<unsigned>& other_width = hidden ? own.width : hop.port_max_width;
  const Reading<double>& other_speed = hidden ? own.speed_gt_per_s : hop.port_max_speed_gt_per_s;
  const unsigned width = std::min(*own.max_width, other_width.value_or(*own.max_width));
  const double speed =
      std::min(*own.max_speed_gt_per_s, other_speed.value_or(*own.max_speed_gt_per_s));
  const double capacity = pcie_gb_per_s(speed, width);
  if (!(capacity > 0)) return;

  path.gb_per_s = std::min(capacity, path.gb_per_s.value_or(capacity));
  if (hidden && capacity < pcie_gb_per_s(*own.max_speed_gt_per_s, *own.max_width)) {
    path.hidden_limit = fmt::format(
        "the link runs at {:g} GT/s x{} of {:g} GT/s x{} below a port that is not visible, so "
        "copies are judged against its current speed",
        speed, width, *own.max_speed_gt_per_s, *own.max_width);
  }
}

}  // namespace

double pcie_gb_per_s(double speed_gt_per_s, unsigned width) {
  // The first two generations send ten bits for each byte.
  return speed_gt_per_s * width / (speed_gt_per_s < 8 ? 10 : 8);
}

HostLink read_host_link(const Root& root, const Gpu& gpu) {
  HostLink path;
  if (gpu.sysfs_path) path.hops = node::read_pcie_path(root, *gpu.sysfs_path);
  for (const node::PcieHop& hop : path.hops) add_hop(hop, path);
  return path;
}

double HostLink::total_gt_per_s() const {
  double total = 0;
  for (const node::PcieHop& hop : hops) total += hop.link.speed_gt_per_s.value_or(0);
  return total;
}

}  // namespace gpuyard::proving
