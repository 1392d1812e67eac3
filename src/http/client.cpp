#include "http/client.hpp"

#include "gpuyard/error.hpp"

#ifdef GPUYARD_WITH_CURL

#include <fmt/format.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <exception>

#include "base/process.hpp"
#include "base/text.hpp"
#include "http/libcurl.hpp"

namespace gpuyard::http {
namespace {

constexpr std::size_t max_headers = 256;

class StringList {
 public:
  StringList() = default;
  StringList(const StringList&) = delete;
  StringList& operator=(const StringList&) = delete;
  ~StringList() { curl_.slist_free_all(head_); }

  void add(const std::string& text) { head_ = curl_.slist_append(head_, text.c_str()); }
  [[nodiscard]] curl_slist* get() const { return head_; }

 private:
  const Curl& curl_ = Curl::load();
  curl_slist* head_ = nullptr;
};

/// An Exchange holds all that libcurl refers to during one request. Its static members are
/// libcurl's callbacks.
struct Exchange {
  const Request& request;
  Response response;
  StringList headers;
  StringList connect_to;
  std::size_t body_bytes = 0;
  std::size_t sent_bytes = 0;
  std::size_t piece = 0;
  std::size_t within_piece = 0;
  Stopwatch since_progress;
  std::array<char, CURL_ERROR_SIZE> reason{};
  std::exception_ptr error;  ///< An exception must not unwind through libcurl's C frames.

  static std::size_t send_body(char* data, std::size_t /*one*/, std::size_t room, void* exchange) {
    auto& self = *static_cast<Exchange*>(exchange);
    std::size_t given = 0;
    while (given < room && self.piece < self.request.body.size()) {
      const iovec& piece = self.request.body[self.piece];
      const std::size_t bytes = std::min(room - given, piece.iov_len - self.within_piece);
      std::copy_n(static_cast<const char*>(piece.iov_base) + self.within_piece, bytes,
                  data + given);
      given += bytes;
      self.within_piece += bytes;
      if (self.within_piece < piece.iov_len) break;
      ++self.piece;
      self.within_piece = 0;
    }
    self.sent_bytes += given;
    self.since_progress = {};
    return given;
  }

  /// libcurl sends the request again if a connection that it kept turns out to be closed.
  static int rewind(void* exchange, curl_off_t offset, int origin) {
    if (offset != 0 || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
    auto& self = *static_cast<Exchange*>(exchange);
    self.sent_bytes = self.piece = self.within_piece = 0;
    return CURL_SEEKFUNC_OK;
  }

  static std::size_t take_header(char* data, std::size_t /*one*/, std::size_t bytes,
                                 void* exchange) {
    Response& response = static_cast<Exchange*>(exchange)->response;
    const std::string_view line(data, bytes);
    if (const auto fields = words(line); line.starts_with("HTTP/") && fields.size() > 1) {
      response = {parse_integer<int>(fields[1]).value_or(0)};
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[to_lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
    }
    return response.headers.size() <= max_headers ? bytes : 0;
  }

  static std::size_t take_body(char* data, std::size_t /*one*/, std::size_t bytes, void* exchange) {
    auto& self = *static_cast<Exchange*>(exchange);
    try {
      if (self.request.on_body && self.response.ok()) {
        self.request.on_body(self.response, {data, bytes});
      } else if (self.response.body.append(data, bytes).size() > self.request.max_body_bytes) {
        throw Error("the server's answer is longer than the limit of " +
                    format_bytes(self.request.max_body_bytes));
      }
      self.since_progress = {};
      return bytes;
    } catch (...) {
      self.error = std::current_exception();
      return bytes + 1;  // any count but the one given is an error
    }
  }
};

/// Returns the offset and the length of the host in "https://host:port/path".
std::pair<std::size_t, std::size_t> host_span(const std::string& url) {
  const std::size_t start = url.find("://") + 3;
  const std::size_t end =
      url[start] == '[' ? url.find(']', start) + 1 : url.find_first_of(":/", start);
  return {start, end - start};
}

}  // namespace

struct Client::Impl {
  const Curl& curl = Curl::load();
  std::unique_ptr<CURLM, decltype(curl.multi_cleanup)> multi{curl.multi_init(), curl.multi_cleanup};
  std::unique_ptr<CURL, decltype(curl.easy_cleanup)> easy{curl.easy_init(), curl.easy_cleanup};
  UniqueFd authority;
  std::string authority_text;
  bool sent_all = false;
  std::size_t sent_bytes = 0;

  template <class Value>
  void set(CURLoption option, Value value) const {
    curl.easy_setopt(easy.get(), option, value);
  }

  void set_pem(const Pem& pem, CURLoption file_option, CURLoption text_option) const {
    if (!pem.text.empty()) {
      curl_blob blob{const_cast<char*>(pem.text.data()), pem.text.size(), CURL_BLOB_COPY};
      set(text_option, &blob);
    } else if (!pem.file.empty()) {
      set(file_option, pem.file.c_str());
    }
  }

  void set_tls(const Tls& tls) {
    if (tls.skip_verification) {
      set(CURLOPT_SSL_VERIFYPEER, 0L);
      set(CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (tls.trust_only_authority) set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    if (!tls.authority.text.empty()) {
      // Rocky 9's libcurl 7.76 reads authorities only from a file. That file outlives the request,
      // because libcurl reuses a connection only while the path stays the same.
      if (tls.authority.text != authority_text) authority = memory_file(tls.authority.text);
      authority_text = tls.authority.text;
      set(CURLOPT_CAINFO, fmt::format("/proc/self/fd/{}", authority.get()).c_str());
    } else if (!tls.authority.file.empty()) {
      set(CURLOPT_CAINFO, tls.authority.file.c_str());
    }
    set_pem(tls.certificate, CURLOPT_SSLCERT, CURLOPT_SSLCERT_BLOB);
    set_pem(tls.key, CURLOPT_SSLKEY, CURLOPT_SSLKEY_BLOB);
  }

  void set_connection(Exchange& exchange) {
    const Request& request = exchange.request;
    std::string url = request.url;
    if (!request.tls.server_name.empty()) {
      const auto [start, size] = host_span(url);
      exchange.connect_to.add(fmt::format("::{}:", url.substr(start, size)));
      url.replace(start, size, request.tls.server_name);
      set(CURLOPT_CONNECT_TO, exchange.connect_to.get());
    }
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PATH_AS_IS, 1L);  // the key of an S3 object may contain "/../"
    if (request.proxy) set(CURLOPT_PROXY, request.proxy->c_str());
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    // Without probes, a quiet watch would notice a dead connection only at its deadline.
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_TCP_KEEPIDLE, 10L);
    set(CURLOPT_TCP_KEEPINTVL, 5L);
    set(CURLOPT_BUFFERSIZE, static_cast<long>(request.buffer_bytes));
    set(CURLOPT_UPLOAD_BUFFERSIZE, static_cast<long>(request.buffer_bytes));
    set(CURLOPT_CONNECTTIMEOUT_MS,
        static_cast<long>(Deadline::after(request.connect_timeout).poll_milliseconds()));
    set_tls(request.tls);
  }

  void set_request(Exchange& exchange) const {
    const Request& request = exchange.request;
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
    if (!request.body.empty() || request.method == "PUT" || request.method == "POST") {
      for (const iovec& piece : request.body) exchange.body_bytes += piece.iov_len;
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(exchange.body_bytes));
    }
    exchange.headers.add("Expect:");
    for (const auto& header : request.headers) exchange.headers.add(header);
    set(CURLOPT_HTTPHEADER, exchange.headers.get());
    set(CURLOPT_READFUNCTION, &Exchange::send_body);
    set(CURLOPT_SEEKFUNCTION, &Exchange::rewind);
    set(CURLOPT_HEADERFUNCTION, &Exchange::take_header);
    set(CURLOPT_WRITEFUNCTION, &Exchange::take_body);
    for (const auto data :
         {CURLOPT_READDATA, CURLOPT_SEEKDATA, CURLOPT_HEADERDATA, CURLOPT_WRITEDATA}) {
      set(data, &exchange);
    }
    set(CURLOPT_ERRORBUFFER, exchange.reason.data());
  }

  CURLcode run(const Exchange& exchange) {
    constexpr Seconds check_interval{0.01};
    const Request& request = exchange.request;
    // The stopping thread touches only this eventfd, and never libcurl's handles. The callback is
    // destroyed first, and its destructor waits for a call that is under way.
    const UniqueFd stopped(request.stop.stop_possible() ? ::eventfd(0, EFD_CLOEXEC) : -1);
    if (request.stop.stop_possible() && !stopped) throw_errno("cannot create an eventfd");
    const std::stop_callback wake(request.stop, [fd = stopped.get()] { ::eventfd_write(fd, 1); });
    for (int running = 0;;) {
      if (request.stop.stop_requested()) throw Unavailable("the request was cancelled");
      if (curl.multi_perform(multi.get(), &running) != CURLM_OK) return CURLE_FAILED_INIT;
      long request_bytes = 0;
      curl.easy_getinfo(easy.get(), CURLINFO_REQUEST_SIZE, &request_bytes);
      sent_bytes = exchange.sent_bytes;
      sent_all = request_bytes > 0 && exchange.sent_bytes == exchange.body_bytes;
      if (running == 0) break;
      if (request.check) request.check();
      if (request.deadline.passed()) throw Timeout("no answer in time");
      const Seconds until_stall =
          request.stall_timeout - Seconds(exchange.since_progress.seconds());
      if (until_stall < Seconds(0)) {
        throw Timeout(fmt::format("no byte moved for {:g} s", request.stall_timeout.count()));
      }
      const Deadline next =
          std::min(request.deadline, Deadline::after(request.check ? check_interval : until_stall));
      curl_waitfd stop{.fd = stopped.get(), .events = CURL_WAIT_POLLIN};
      curl.multi_poll(multi.get(), &stop, stopped ? 1 : 0, next.poll_milliseconds(), nullptr);
    }
    int left = 0;
    const CURLMsg* outcome = curl.multi_info_read(multi.get(), &left);
    return outcome != nullptr ? outcome->data.result : CURLE_FAILED_INIT;
  }
};

Client::Client() : impl_(std::make_unique<Impl>()) {
  if (!impl_->multi || !impl_->easy) throw Unavailable("libcurl does not start");
}

Response Client::perform(const Request& request) {
  const Curl& curl = impl_->curl;
  Exchange exchange{request};
  const std::shared_ptr<void> cleanup(nullptr, [&](void*) {
    curl.multi_remove_handle(impl_->multi.get(), impl_->easy.get());
    curl.easy_reset(impl_->easy.get());
  });
  impl_->sent_all = false;
  impl_->sent_bytes = 0;
  impl_->set_connection(exchange);
  impl_->set_request(exchange);
  curl.multi_add_handle(impl_->multi.get(), impl_->easy.get());
  const CURLcode code = impl_->run(exchange);
  if (exchange.error) std::rethrow_exception(exchange.error);
  if (code == CURLE_OK) return std::move(exchange.response);
  throw Unavailable(exchange.reason[0] != 0 ? exchange.reason.data() : curl.easy_strerror(code));
}

}  // namespace gpuyard::http

#else

namespace gpuyard::http {

struct Client::Impl {
  bool sent_all = false;
  std::size_t sent_bytes = 0;
};

Client::Client() {
  throw Unavailable("this gpuyard was built without libcurl; install its headers and build again");
}

Response Client::perform(const Request& /*request*/) {
  return {};  // the constructor always throws
}

}  // namespace gpuyard::http

#endif

namespace gpuyard::http {

Client::~Client() = default;

std::size_t Client::sent_bytes() const {
  return impl_->sent_bytes;
}

bool Client::has_sent_all() const {
  return impl_->sent_all;
}

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

}  // namespace gpuyard::http
