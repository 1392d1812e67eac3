// This library stands in front of the real libucp, and lets a test see some of the calls to it.

#include <dlfcn.h>
#include <ucp/api/ucp.h>

#include <string>

#pragma GCC visibility push(default)
extern "C" {

/// A test sets this before UCX starts. Returning true makes a read fail, and makes a query say that
/// UCX has its ROCm module.
bool (*ucx_spy)(const char* call) = nullptr;

#define REAL(name) reinterpret_cast<decltype(&(name))>(::dlsym(RTLD_NEXT, #name))

ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value) {
  ucx_spy((std::string(name) + '=' + value).c_str());
  return REAL(ucp_config_modify)(config, name, value);
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t* params,
                              const ucp_config_t* config, ucp_context_h* context) {
  ucx_spy("ucp_init");
  return REAL(ucp_init_version)(major, minor, params, config, context);
}

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr) {
  const ucs_status_t status = REAL(ucp_context_query)(context, attr);
  if (ucx_spy("ucp_context_query")) attr->memory_types |= 1U << UCS_MEMORY_TYPE_ROCM;
  return status;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                         ucp_mem_h* handle) {
  ucx_spy("ucp_mem_map");
  return REAL(ucp_mem_map)(context, params, handle);
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker) {
  ucx_spy("ucp_worker_arm");
  return REAL(ucp_worker_arm)(worker);
}

unsigned ucp_worker_progress(ucp_worker_h worker) {
  ucx_spy("ucp_worker_progress");
  return REAL(ucp_worker_progress)(worker);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t* param) {
  if (ucx_spy("ucp_get_nbx")) return UCS_STATUS_PTR(UCS_ERR_IO_ERROR);
  return REAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, param);
}
}
#pragma GCC visibility pop
