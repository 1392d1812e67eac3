// The site, as scripts/site builds it. That script fails on a broken link.

#include <gmock/gmock.h>

#include "support/needs.hpp"
#include "support/scratch.hpp"

namespace gpuyard::testing {
namespace {

using ::testing::HasSubstr;

TEST(Site, HasTheManualBothApisAndASearchIndex) {
  NEEDS(exists(tool_directory("site")), "`scripts/install site`");
  const ScratchDirectory site;
  const auto built = capture({.argv = {source_directory() / "scripts/site", site / "html"}},
                             Deadline::after(Seconds(550)));
  ASSERT_TRUE(built.status.ok()) << built.out << built.err;
  EXPECT_THAT(site.read("html/index.html"), HasSubstr("nvlink-down"));
  EXPECT_THAT(site.read("html/docs/api-python.html"), HasSubstr("ClockLock"));
  EXPECT_THAT(site.read("html/cpp/annotated.html"), HasSubstr("Inventory"));
  EXPECT_THAT(site.read("html/search/search_index.json"), HasSubstr("Fabric Manager"));
}

}  // namespace
}  // namespace gpuyard::testing
