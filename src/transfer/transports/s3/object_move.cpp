#include "transfer/transports/s3/object_move.hpp"

#include <fmt/format.h>

namespace gpuyard::transfer::detail {

void ObjectMove::read(std::uint64_t offset, std::span<const iovec> pieces, const GiveUp& give_up,
                      const OnProgress& on_progress) {
  const std::string tag = client_
                              ->call({.method = "GET",
                                      .key = key_,
                                      .into = pieces,
                                      .offset = offset,
                                      .give_up = give_up,
                                      .on_progress = on_progress})
                              .header("etag");
  const std::lock_guard lock(mutex_);
  if (version_.value_or(tag) != tag) {
    throw Error(client_->name_of(key_) + " was replaced while it was being read");
  }
  version_ = tag;
}

void ObjectMove::write(std::size_t part, std::span<const iovec> pieces, const GiveUp& give_up,
                       const OnProgress& on_progress) {
  S3Call call{.method = "PUT",
              .key = key_,
              .body = pieces,
              .commits = tags_.size() == 1,
              .give_up = give_up,
              .on_progress = on_progress};
  if (call.commits) {
    client_->call(call);
    return;
  }
  call.query = {{"partNumber", std::to_string(part + 1)}, {"uploadId", begin_upload(give_up)}};
  std::string tag = client_->call(call).header("etag");
  const std::lock_guard lock(mutex_);
  tags_[part] = std::move(tag);
  if (--parts_left_ == 0) complete_upload(give_up);
}

std::string ObjectMove::begin_upload(const GiveUp& give_up) {
  const std::lock_guard lock(mutex_);
  if (!upload_.empty()) return upload_;
  if (give_up()) throw Error("the request has failed");
  // Awaited like a commit, since only its answer names the upload that must be freed.
  const S3Call call{.method = "POST",
                    .key = key_,
                    .query = {{"uploads", ""}},
                    .commits = true,
                    .give_up = give_up};
  try {
    upload_ = xml_text(client_->call(call).body, "UploadId");
  } catch (const S3Unconfirmed& error) {
    throw Unavailable(error.what());  // no byte of the object is at stake yet
  }
  if (upload_.empty()) throw Error("the server began no upload of " + client_->name_of(key_));
  return upload_;
}

void ObjectMove::complete_upload(const GiveUp& give_up) {
  if (give_up()) throw Error("the request has failed");
  std::string parts = "<CompleteMultipartUpload>";
  for (std::size_t part = 0; part < tags_.size(); ++part) {
    parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", part + 1,
                         tags_[part]);
  }
  parts += "</CompleteMultipartUpload>";
  const iovec body = http::piece_of(parts);
  client_->call({.method = "POST",
                 .key = key_,
                 .query = {{"uploadId", upload_}},
                 .body = {&body, 1},
                 .commits = true,
                 .give_up = give_up});
  upload_.clear();
}

std::function<void()> ObjectMove::clean_up() {
  const std::lock_guard lock(mutex_);
  if (upload_.empty()) return nullptr;
  return [client = client_, key = key_, upload = upload_] {
    const Deadline limit = Deadline::after(Seconds(5));
    client->call({.method = "DELETE", .key = key, .query = {{"uploadId", upload}}, .give_up = [&] {
                    return limit.passed() ? std::optional(limit) : std::nullopt;
                  }});
  };
}

}  // namespace gpuyard::transfer::detail
