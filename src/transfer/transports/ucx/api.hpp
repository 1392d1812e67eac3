#pragma once

#include <ucp/api/ucp.h>

#include <string>

namespace gpuyard::transfer::detail {

// clang-format off
#define GPUYARD_UCX_FUNCTIONS(X)                                                    \
  X(ucp_cleanup) X(ucp_config_modify) X(ucp_config_read)                            \
  X(ucp_config_release) X(ucp_context_query) X(ucp_ep_close_nbx)                    \
  X(ucp_ep_create) X(ucp_ep_flush_nbx) X(ucp_ep_rkey_unpack)                        \
  X(ucp_get_nbx) X(ucp_get_version) X(ucp_init_version)                             \
  X(ucp_mem_map) X(ucp_mem_unmap) X(ucp_put_nbx)                                    \
  X(ucp_request_check_status) X(ucp_request_free) X(ucp_rkey_buffer_release)        \
  X(ucp_rkey_destroy) X(ucp_rkey_pack) X(ucp_worker_arm)                            \
  X(ucp_worker_create) X(ucp_worker_destroy) X(ucp_worker_get_address)              \
  X(ucp_worker_get_efd) X(ucp_worker_progress) X(ucp_worker_release_address)        \
  X(ucp_ep_print_info) X(ucs_status_string)
// clang-format on

/// UcxApi holds the functions of the user's UCX: GPUYARD_UCX_LIBRARY, or the libucp that the loader
/// finds.
struct UcxApi {
  /// Loads UCX on first use. Throws Unavailable.
  static const UcxApi& get();

  /// Throws Unavailable("UCX cannot <action>: ...") unless `status` is UCS_OK.
  void check(ucs_status_t status, const char* action) const;

  /// Returns whether closing an endpoint whose first message has not left may end the process. UCX
  /// 1.13 fails an assertion of its own then, and distributions build it with assertions.
  [[nodiscard]] bool aborts_on_unconnected_endpoint() const { return minor < 15; }

  // NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name
#define GPUYARD_UCX_MEMBER(name) decltype(&::name) name = nullptr;
  GPUYARD_UCX_FUNCTIONS(GPUYARD_UCX_MEMBER)
#undef GPUYARD_UCX_MEMBER

  unsigned major = 0;
  unsigned minor = 0;
  std::string description;  ///< An example is "UCX 1.13 (/usr/lib/libucp.so.0)".
};

}  // namespace gpuyard::transfer::detail
