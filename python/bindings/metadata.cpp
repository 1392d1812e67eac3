// The servers that an agent talks to: metadata listeners, etcd and S3.

#include "gpuyard/transfer/bucket.hpp"
#include "gpuyard/transfer/etcd_directory.hpp"
#include "gpuyard/transfer/metadata_server.hpp"
#include "interpreter.hpp"

namespace gpuyard::python {
namespace {

using namespace transfer;
using AgentHandle = const Owned<Agent>&;

void bind_listener(nb::module_& module) {
  using Server = Owned<MetadataServer>;
  nb::class_<Server>(module, "MetadataServer")
      .def("__init__",
           [](Server* self, AgentHandle agent, const char* host, std::uint16_t port) {
             new (self) Server(unlocked([&] { return MetadataServer(*agent, {host, port}); }));
           })
      .def_prop_ro("port", [](const Server& self) { return self->port(); });
  const nb::call_guard<Unlocked> waits;
  module.def(
      "fetch_metadata",
      [](AgentHandle agent, const char* host, std::uint16_t port) {
        return fetch_metadata(*agent, {host, port});
      },
      waits);
  module.def("send_metadata", [](AgentHandle agent, const char* host, std::uint16_t port,
                                 nb::handle metadata) {
    unlocked([&, blob = text_of(metadata)] { send_metadata(*agent, {host, port}, blob); });
  });
  module.def(
      "withdraw_metadata",
      [](AgentHandle agent, const char* host, std::uint16_t port) {
        withdraw_metadata(*agent, {host, port});
      },
      waits);
}

EtcdOptions etcd_options(const Json& given) {
  return {.endpoints = given.get<std::vector<std::string>>("endpoints"),
          .prefix = given.get<std::string>("prefix"),
          .lease = Seconds(given.get<double>("lease")),
          .ca_file = given.get<std::string>("ca_file"),
          .certificate_file = given.get<std::string>("certificate_file"),
          .key_file = given.get<std::string>("key_file")};
}

void bind_etcd(nb::module_& module) {
  using Directory = Owned<EtcdDirectory>;
  const nb::call_guard<Unlocked> waits;
  nb::class_<Directory>(module, "EtcdDirectory")
      .def("__init__",
           [](Directory* self, AgentHandle agent, nb::handle options) {
             new (self) Directory(unlocked([&, given = etcd_options(to_json(options))] {
               return EtcdDirectory(*agent, given);
             }));
           })
      .def(
          "publish", [](const Directory& self) { self->publish(); }, waits)
      .def("publish_part",
           [](const Directory& self, const char* label, nb::handle metadata) {
             unlocked([&, blob = text_of(metadata)] { self->publish(label, blob); });
           })
      .def(
          "withdraw", [](const Directory& self) { self->withdraw(); }, waits)
      .def("fetch", [](const Directory& self, nb::handle name, double seconds, const char* label) {
        return unlocked([&, text = text_of(name)] {
          return self->fetch(text, Deadline::after(Seconds(seconds)), label);
        });
      });
}

S3Options s3_options(const Json& given) {
  const auto text = [&](const char* name) { return given.get<std::string>(name); };
  return {.bucket = text("bucket"),
          .endpoint = text("endpoint"),
          .region = text("region"),
          .access_key = text("access_key"),
          .secret_key = text("secret_key"),
          .session_token = text("session_token"),
          .profile = text("profile"),
          .ca_file = text("ca_file"),
          .virtual_addressing = given.get<std::optional<bool>>("virtual_addressing"),
          .part_bytes = given.get<std::uint64_t>("part_bytes"),
          .attempts = given.get<int>("attempts")};
}

void bind_bucket(nb::module_& module) {
  using Self = Owned<Bucket>;
  nb::class_<Self>(module, "Bucket")
      .def("__init__",
           [](Self* self, nb::handle options) {
             new (self) Self(Bucket(s3_options(to_json(options))));
           })
      .def_prop_ro("name", [](const Self& self) { return to_str(self->name()); })
      .def(
          "create", [](const Self& self) { self->create(); }, nb::call_guard<Unlocked>())
      .def("remove",
           [](const Self& self, nb::handle key) {
             unlocked([&, text = text_of(key)] { self->remove(text); });
           })
      .def("sizes_of", [](const Self& self, const nb::list& keys) {
        std::vector<std::string> texts;
        for (const nb::handle key : keys) texts.push_back(text_of(key));
        nb::list sizes;
        for (const auto& bytes : unlocked([&] { return self->sizes_of(texts); })) {
          sizes.append(bytes ? nb::cast(*bytes) : nb::none());
        }
        return sizes;
      });
}

}  // namespace

void bind_metadata(nb::module_& module) {
  bind_listener(module);
  bind_etcd(module);
  bind_bucket(module);
}

}  // namespace gpuyard::python
