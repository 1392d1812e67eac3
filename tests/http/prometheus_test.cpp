#include "http/prometheus.hpp"

#include "gpuyard/error.hpp"
#include "support/errors.hpp"

namespace gpuyard::http {
namespace {

TEST(Prometheus, WritesEachHeadingOnceAndKeepsLabelsText) {
  PrometheusWriter page("amd_");
  page.begin("unread", MetricType::gauge, "It has no series.");
  page.begin("errors_total", MetricType::counter, "Errors.");
  page.add({}, 123456789012);
  page.add({{"pod", "a\"b\\c\nd"}, {"gpu", ""}}, 0.5);
  EXPECT_EQ(page.text(), R"(# HELP amd_errors_total Errors.
# TYPE amd_errors_total counter
amd_errors_total 123456789012
amd_errors_total{pod="a\"b\\c\\x0ad",gpu=""} 0.5
)");
}

TEST(Prometheus, RefusesAPrefixThatNoNameCanHave) {
  for (const char* prefix : {"9lives", "a-b", "a\n"}) {
    EXPECT_ERROR(PrometheusWriter{prefix}, InputError, "not a valid prefix");
  }
}

}  // namespace
}  // namespace gpuyard::http
