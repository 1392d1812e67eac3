// Agents and their handles. gpuyard.transfer and gpuyard.nixl are the faces of these.

#include <cstdio>

#include "base/text.hpp"
#include "device/list.hpp"
#include "device/sharing.hpp"
#include "gpuyard/device.hpp"
#include "gpuyard/transfer/agent.hpp"
#include "gpuyard/transfer/bucket.hpp"
#include "memory.hpp"

namespace gpuyard::python {
namespace {

using namespace transfer;
using AgentHandle = Owned<Agent>;
using RequestHandle = Owned<Request>;

template <class Enum>
Enum enumerator(unsigned number, Enum last) {
  if (number > static_cast<unsigned>(last)) throw InputError("the number is not a valid choice");
  return static_cast<Enum>(number);
}

/// A region, and the Python object whose memory it is.
class Registration {
 public:
  Registration(Region region, nb::object owner)
      : range_(region.descriptor()),
        mapping_(region.share_memory()),
        owner_(std::move(owner)),
        region_(std::move(region)) {}
  Registration(Registration&&) noexcept = default;

  ~Registration() {
    try {
      if (owner_.is_valid() && region_.is_here() && !is_exposed_) {
        deregister(default_timeout.count());
      }
    } catch (const Error& error) {
      PySys_FormatStderr("gpuyard: warning: %s\n", error.what());
    }
    if (is_exposed_) owner_.release();  // a silent peer may still write there
  }

  void deregister(double timeout_seconds) { deregister_all({this}, timeout_seconds); }

  /// Releases the GIL once for the whole batch, since each release can cost a switch interval.
  /// Throws the first Timeout, after every region has had its turn.
  static void deregister_all(const std::vector<Registration*>& batch, double timeout_seconds) {
    std::vector<std::exception_ptr> failures(batch.size());
    unlocked([&] {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        try {
          batch[i]->region_->deregister(Deadline::after(Seconds(timeout_seconds)));
        } catch (const Timeout&) {
          failures[i] = std::current_exception();
        }
      }
    });
    for (std::size_t i = 0; i < batch.size(); ++i) {
      batch[i]->is_exposed_ = failures[i] != nullptr;
      if (!failures[i]) std::exchange(batch[i]->owner_, {}).reset();
    }
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
  }

  [[nodiscard]] const Region& region() const { return *region_; }
  [[nodiscard]] const Descriptor& range() const { return range_; }

 private:
  Descriptor range_;
  std::shared_ptr<void> mapping_;  ///< views of allocated memory outlive its registration
  nb::object owner_;
  Owned<Region> region_;
  bool is_exposed_ = false;  ///< The latest deregistration timed out.
};

nb::tuple to_tuple(const Descriptor& range) {
  return nb::make_tuple(static_cast<int>(range.kind), range.address, range.bytes, range.id);
}

void add_rows(DescriptorList& list, unsigned kind, nb::handle rows, std::size_t columns) {
  if (columns != 3 && columns != 5) throw InputError("descriptors have 3 columns, or 5 if strided");
  const auto numbers = whole_numbers(rows, columns);
  Descriptor first{enumerator(kind, MemoryKind::object)};
  if (list.size() == 0) list.reserve(numbers.size() / columns);
  for (auto row = std::span(numbers); !row.empty(); row = row.subspan(columns)) {
    first = {first.kind, row[0], row[1], row[2]};
    list.add_strided(first, columns == 5 ? row[3] : 0, columns == 5 ? row[4] : 1);
  }
}

Mode mode_of(bool in_background) {
  return in_background ? Mode::background : Mode::blocking;
}

/// The agent's threads must never wait for the GIL, so this does not go through Python's logging.
void log_route(std::string_view route) {
  std::fprintf(stderr, "gpuyard: %s\n", printable(route).c_str());
}

AgentOptions agent_options(const Json& given) {
  return {.transports = given.get<std::vector<std::string>>("transports"),
          .address = given.get<std::string>("address"),
          .port = given.get<std::uint16_t>("port"),
          .token = given.get<std::string>("token"),
          .copy_threads = given.get<int>("copy_threads"),
          .tcp_streams = given.get<int>("tcp_streams"),
          .connect_timeout = Seconds(given.get<double>("connect_timeout")),
          .request_timeout = Seconds(given.get<double>("request_timeout")),
          .on_route = given.get<bool>("log_routes") ? log_route : nullptr,
          .last_port = given.get<std::uint16_t>("last_port"),
          .network = given.get<bool>("network") ? std::optional(NetworkOptions{}) : std::nullopt,
          .timeout_counts_stalls = given.get<bool>("timeout_counts_stalls"),
          .require_direct = given.get<bool>("require_direct")};
}

void bind_lists(nb::module_& module) {
  nb::class_<DescriptorList>(module, "DescriptorList")
      .def("__init__",
           [](DescriptorList* self, nb::handle tables) {
             DescriptorList list;
             for (const nb::handle table : tables) {
               add_rows(list, nb::cast<unsigned>(table[0]), table[1],
                        nb::cast<std::size_t>(table[2]));
             }
             new (self) DescriptorList(std::move(list));
           })
      .def_prop_ro("size", &DescriptorList::size);
  nb::class_<PreparedList>(module, "PreparedList").def_prop_ro("size", &PreparedList::size);
  nb::class_<Registration>(module, "Region")
      .def_prop_ro("range", [](const Registration& self) { return to_tuple(self.range()); })
      .def("mark_immutable", [](const Registration& self) { self.region().mark_immutable(); })
      .def("deregister", &Registration::deregister);
  module.def("deregister_all", [](const nb::list& registrations, double timeout_seconds) {
    std::vector<Registration*> batch;
    for (const nb::handle one : registrations) batch.push_back(&nb::cast<Registration&>(one));
    Registration::deregister_all(batch, timeout_seconds);
  });
  nb::class_<Peer>(module, "Peer")
      .def_prop_ro("name", [](const Peer& self) { return to_str(self.name()); })
      .def_prop_ro("incarnation", &Peer::incarnation)
      .def_prop_ro("connected", &Peer::connected)
      .def("connect", &Peer::connect, nb::call_guard<Unlocked>())
      .def("regions", [](const Peer& self) {
        nb::list ranges;
        for (const Descriptor& range : self.regions()) ranges.append(to_tuple(range));
        return ranges;
      });
}

int post(const RequestHandle& self, nb::handle notification, nb::handle timeout_seconds) {
  PostOptions options;
  if (!notification.is_none()) options.notification = text_of(notification);
  if (!timeout_seconds.is_none()) {
    options.timeout = Seconds(nb::cast<double>(nb::float_(timeout_seconds)));
  }
  return static_cast<int>(unlocked([&] { return self->post(options); }));
}

nb::tuple telemetry_of(const RequestHandle& self) {
  const Telemetry found = self->telemetry();
  return nb::make_tuple(Seconds(found.posted_at.time_since_epoch()).count(),
                        found.post_time.count(),
                        found.transfer_time ? nb::cast(found.transfer_time->count()) : nb::none(),
                        found.bytes, found.descriptors);
}

void bind_request(nb::module_& module) {
  using Self = const RequestHandle&;
  const nb::call_guard<Unlocked> waits;
  const auto after = [](double seconds) { return Deadline::after(Seconds(seconds)); };
  nb::class_<RequestHandle>(module, "Request")
      .def("post", &post, nb::arg().none(), nb::arg().none())
      .def(
          "poll", [](Self self) { return static_cast<int>(self->poll()); }, waits)
      .def(
          "wait", [=](Self self, double s) { return static_cast<int>(self->wait(after(s))); },
          waits)
      .def(
          "cancel", [=](Self self, double s) { return self->cancel(after(s)); }, waits)
      .def("abandon",
           [](Self self) {
             // Each release of the GIL can cost a switch interval, and most requests have ended.
             const auto abandon = [&] { return self->abandon(); };
             return self->in_progress() ? unlocked(abandon) : abandon();
           })
      .def("in_progress", [](Self self) { return self->in_progress(); })
      .def("fenced", [](Self self) { return self->fenced(); })
      .def("fileno", [](Self self) { return self->completion_fd(); })
      .def("error", [](Self self) { return to_str(self->error()); })
      .def("peer_was_removed", [](Self self) { return self->peer_was_removed(); })
      .def("telemetry", &telemetry_of)
      .def("route",
           [](Self self) {
             const Route route = unlocked([&] { return self->route(); });
             return nb::make_tuple(to_str(route.transport), route.staged, to_str(route.reason));
           })
      .def("estimate", [](Self self) {
        const Estimate estimate = unlocked([&] { return self->estimate(); });
        return nb::make_tuple(estimate.time.count(), estimate.measured);
      });
  nb::class_<CompletionQueue>(module, "CompletionQueue")
      .def(nb::init<>())
      .def("watch", [](CompletionQueue& self, Self request,
                       std::uint64_t tag) { self.watch(*request, tag); })
      .def("fileno", &CompletionQueue::fd)
      .def("take", [](CompletionQueue& self) {
        nb::list tags;
        for (const std::uint64_t tag : self.take()) tags.append(tag);
        return tags;
      });
}

/// The owner of the pointer is asked for, since `label` need not be its index.
Registration register_vram(const AgentHandle& self, std::uintptr_t address, std::uint64_t bytes,
                           nb::handle api_name, std::uint64_t label, nb::object owner) {
  const Api api = parse_api(text_of(api_name));
  void* data = reinterpret_cast<void*>(address);
  return {unlocked([&] {
            const Device device = device_that_owns(api, data, label);
            return self->register_device(device, device.borrow(data, bytes), Access::read_write,
                                         label);
          }),
          std::move(owner)};
}

Registration register_memory(const AgentHandle& self, std::uintptr_t address, std::uint64_t bytes,
                             nb::handle device_name, unsigned rights, nb::object owner) {
  const Access access = enumerator(rights, Access::local_only);
  void* data = reinterpret_cast<void*>(address);
  if (device_name.is_none()) return {self->register_host(data, bytes, access), std::move(owner)};
  const std::string name = text_of(device_name);
  return {unlocked([&] {
            const Device device = Device::open(name);
            return self->register_device(device, device.borrow(data, bytes), access);
          }),
          std::move(owner)};
}

void bind_regions(nb::class_<AgentHandle>& agent) {
  using Self = const AgentHandle&;
  agent
      .def("register_memory", &register_memory, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
           nb::arg().none())
      .def("register_vram", &register_vram, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("allocate",
           [](Self self, std::uint64_t bytes, unsigned rights) {
             const Access access = enumerator(rights, Access::local_only);
             return Registration(unlocked([&] { return self->allocate(bytes, access); }),
                                 nb::none());
           })
      .def("register_file",
           [](Self self, int fd, std::uint64_t offset, std::uint64_t bytes) {
             const auto limit = bytes > 0 ? std::optional(bytes) : std::nullopt;
             return Registration(self->register_file(fd, offset, limit), nb::none());
           })
      .def(
          "register_object",
          [](Self self, const Owned<Bucket>& bucket, nb::handle key, nb::handle id) {
            const auto number =
                id.is_none() ? std::nullopt : std::optional(nb::cast<std::uint64_t>(id));
            return Registration(self->register_object(*bucket, text_of(key), number), nb::none());
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("metadata",
           [](Self self) { return to_bytes(unlocked([&] { return self->metadata(); })); })
      .def("partial_metadata", [](Self self, const nb::list& registrations) {
        std::vector<const Region*> regions;
        for (const nb::handle one : registrations) {
          regions.push_back(&nb::cast<const Registration&>(one).region());
        }
        return to_bytes(self->partial_metadata(regions));
      });
}

void bind_peers(nb::class_<AgentHandle>& agent) {
  using Self = const AgentHandle&;
  agent.def("self", [](Self self) { return self->self(); })
      .def("add_peer",
           [](Self self, nb::handle metadata) {
             return unlocked([&, blob = text_of(metadata)] { return self->add_peer(blob); });
           })
      .def("find_peer",
           [](Self self, nb::handle name) {
             auto peer = self->find_peer(text_of(name));
             return peer ? nb::cast(*std::move(peer)) : nb::none();
           })
      .def("remove_peer",
           [](Self self, nb::handle name, bool in_background) {
             return unlocked([&, text = text_of(name)] {
               return self->remove_peer(text, mode_of(in_background));
             });
           })
      .def("fileno", [](Self self) { return self->notification_fd(); })
      .def("take_notifications", [](Self self, double timeout_seconds) {
        nb::list all;
        for (const Notification& one :
             unlocked([&] { return self->take_notifications(Seconds(timeout_seconds)); })) {
          all.append(nb::make_tuple(to_str(one.sender), to_bytes(one.message)));
        }
        return all;
      });
}

void bind_requests(nb::class_<AgentHandle>& agent) {
  using Self = const AgentHandle&;
  const auto operation = [](bool writes) { return writes ? Operation::write : Operation::read; };
  const nb::call_guard<Unlocked> waits;
  agent
      .def(
          "prepare_local",
          [](Self self, const DescriptorList& list) { return self->prepare(list); }, waits)
      .def(
          "prepare_remote",
          [](Self self, const Peer& peer, const DescriptorList& list) {
            return self->prepare(peer, list);
          },
          waits)
      .def("request",
           [=](Self self, bool writes, const DescriptorList& local, const Peer& peer,
               const DescriptorList& remote, bool in_background) {
             return RequestHandle(unlocked([&] {
               return self->request(operation(writes), local, peer, remote, mode_of(in_background));
             }));
           })
      .def("select",
           [=](Self self, bool writes, const PreparedList& local, nb::handle local_indices,
               const PreparedList& remote, nb::handle remote_indices, bool in_background) {
             const auto here = whole_numbers(local_indices);
             const auto there = whole_numbers(remote_indices);
             return RequestHandle(unlocked([&] {
               return self->request(operation(writes), local, here, remote, there,
                                    mode_of(in_background));
             }));
           });
}

}  // namespace

void bind_transfer(nb::module_& module) {
  bind_lists(module);
  bind_request(module);
  nb::class_<AgentHandle> agent(module, "Agent");
  agent
      .def("__init__",
           [](AgentHandle* self, nb::handle name, nb::handle options) {
             new (self) AgentHandle(
                 unlocked([text = text_of(name), given = agent_options(to_json(options))] {
                   return Agent(text, given);
                 }));
           })
      .def(
          "close", [](const AgentHandle& self) { self->close(); }, nb::call_guard<Unlocked>())
      .def("open_network",
           [](const AgentHandle& self, nb::handle devices, nb::handle ucx_settings) {
             const NetworkOptions network{to_json(devices).as<std::vector<std::string>>(),
                                          text_of(ucx_settings)};
             unlocked([&] { self->open_network(network); });
           })
      .def_prop_ro("is_forked", [](const AgentHandle& self) { return !self.is_here(); })
      .def("transports", [](const AgentHandle& self) {
        nb::list names;
        for (const TransportInfo& info : self->transports()) names.append(to_str(info.name));
        return names;
      });
  bind_regions(agent);
  bind_peers(agent);
  bind_requests(agent);
}

}  // namespace gpuyard::python
