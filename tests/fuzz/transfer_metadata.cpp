#include <cstdint>
#include <cstdlib>

#include "base/base64.hpp"
#include "transfer/metadata/blob.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gpuyard::transfer::detail;
  const std::string input(reinterpret_cast<const char*>(data), size);
  if (gpuyard::from_base64(gpuyard::to_base64(input)) != input) std::abort();

  // The input alone, and spliced into valid metadata with a checksum that lets it pass.
  Metadata sample{{"name", 1, "secret", {"10.0.0.1", "fd00::1"}, "127.0.0.1", 1}, 2};
  sample.regions = {{1, 1, {.address = 4096, .bytes = 64}}, {2, 2, {.address = 4100, .bytes = 8}}};
  std::string spliced = encode(sample);
  spliced.resize(spliced.size() - sizeof(std::uint64_t));
  if (size > 0) spliced.replace(data[0] % spliced.size(), size - 1, input.substr(1));

  for (const std::string& blob : {input, seal(spliced)}) {
    Metadata metadata;
    try {
      metadata = decode(blob);
    } catch (const gpuyard::InputError&) {
      continue;
    }
    if (encode(metadata) != blob) std::abort();
    RegionIndex index;
    for (const auto& record : metadata.regions) index.insert(std::make_shared<RegionEntry>(record));
    for (const auto& region : index.all()) {
      if (!index.find(region->range)) std::abort();
    }
  }
  return 0;
}
