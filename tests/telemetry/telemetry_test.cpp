#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "gpuyard/sampler.hpp"
#include "support/amdgpu/metrics_tables.hpp"
#include "support/amdgpu/node.hpp"
#include "support/errors.hpp"
#include "telemetry/history.hpp"
#include "telemetry/metrics.hpp"
#include "telemetry/sample_fields.hpp"
#include "vendors/amd/clock_tables.hpp"
#include "vendors/amd/gpu_metrics.hpp"

namespace gpuyard::testing {
namespace {

using namespace metrics;
using ::testing::HasSubstr;
using vendors::amd::decode_gpu_metrics;

template <class Table>
void check_discrete(Table table) {
  SCOPED_TRACE(table.header.content);
  table.edge = 41, table.hotspot = 52, table.memory_heat = 63, table.activity = 97;
  table.memory_activity = 31, table.video = 4, table.power = 290, table.core = 1700;
  table.memory = 1600, table.fan = 900, table.width = 16, table.speed = 160,
  table.chip_throttle = 2;
  const Sample sample = decode_gpu_metrics(bytes_of(table))->sample;
  EXPECT_THAT(
      (std::array{sample.temperature_c, sample.hotspot_temperature_c, sample.memory_temperature_c,
                  sample.activity_percent, sample.memory_activity_percent, sample.decoder_percent,
                  sample.power_w, sample.core_mhz, sample.memory_mhz, sample.fan_rpm,
                  sample.pcie_width, sample.pcie_speed_gt_per_s}),
      ::testing::ElementsAre(41, 52, 63, 97, 31, 4, 290, 1700, 1600, 900, 16, 16));
  EXPECT_EQ(sample.throttling, Throttle::Set().set(Throttle::other));
}

TEST(GpuMetrics, DecodesVersionsUpTo1dot3) {
  check_discrete(blank<V1dot0>(1, 0));
  check_discrete(blank<V1dot3>(1, 1, 96));
  check_discrete(blank<V1dot3>(1, 2, 104));
  check_discrete(blank<V1dot3>(1, 3));
}

TEST(GpuMetrics, ACardWithoutHbmHasNoTemperatureForIt) {
  auto table = blank<V1dot3>(1, 3);
  table.hbm_heat[0] = 44, table.hbm_heat[1] = 0;
  EXPECT_EQ(decode_gpu_metrics(bytes_of(table))->sample.details.hbm_temperature_c,
            (std::array<Sample::Value, 4>{44}));
}

TEST(GpuMetrics, NamesThePortableThrottleBits) {
  auto table = blank<V1dot3>(1, 3);
  for (const auto& [bit, cause] : {std::pair{0U, Throttle::power},
                                   {17, Throttle::power},
                                   {34, Throttle::memory_thermal},
                                   {36, Throttle::thermal},
                                   {44, Throttle::regulator_thermal},
                                   {47, Throttle::hardware},
                                   {57, Throttle::other}}) {
    table.throttle = 1ULL << bit;
    EXPECT_EQ(decode_gpu_metrics(bytes_of(table))->sample.throttling, Throttle::Set().set(cause))
        << bit;
  }
}

template <class Table>
void check_instinct(std::uint8_t content) {
  SCOPED_TRACE(content);
  auto table = blank<Table>(1, content);
  table.hotspot = 52, table.memory_heat = 63, table.activity = 97, table.memory_activity = 31;
  table.power = 740, table.memory = 1300, table.width = 16, table.speed = 320, table.replays = 9;
  table.recoveries = 2, table.energy = 5ULL * 65536;
  table.core[0] = 1900, table.core[3] = 1850, table.core[7] = 132;
  table.bandwidths[1] = 900, table.rollovers = 6;
  if constexpr (requires { table.naks; }) table.naks[0] = 7, table.naks[1] = 8;
  if constexpr (requires { table.cycles; }) {
    table.partitions[0].busy[0] = 80, table.partitions[1].busy[0] = 20;
    table.cycles = 1000, table.power_cycles = 300, table.hbm_cycles = 5,
    table.partitions[0].video[1] = 4;
  } else {
    table.chip_throttle = 0, table.video[1] = 4;
  }
  const auto decoded = decode_gpu_metrics(bytes_of(table));
  const Sample& sample = decoded->sample;
  EXPECT_THAT((std::array{sample.hotspot_temperature_c, sample.memory_temperature_c,
                          sample.activity_percent, sample.memory_activity_percent,
                          sample.decoder_percent, sample.power_w, sample.core_mhz,
                          sample.memory_mhz, sample.pcie_width, sample.pcie_speed_gt_per_s,
                          sample.pcie_replays, sample.pcie_recoveries, sample.energy_j}),
              ::testing::ElementsAre(52, 63, 97, 31, 4, 740, 1850, 1300, 16, 32, 9, 2, 5));
  EXPECT_FALSE(sample.throttling) << "a status that is always zero is no reading";
  EXPECT_EQ(sample.details.pcie_traffic_mbit_per_s, 900);
  EXPECT_EQ(sample.details.pcie_replay_rollovers, 6);
  EXPECT_EQ(sample.details.pcie_naks_received, content < 5 ? Sample::Value() : 8);
  if (content < 6) return;
  EXPECT_EQ(sample.details.die_activity_percent, (std::array<Sample::Value, 8>{80, 20}));
  EXPECT_EQ(decoded->cycles, 1000U);
  EXPECT_EQ(decoded->throttled_cycles[Throttle::power], 300U);
  EXPECT_EQ(decoded->throttled_cycles[Throttle::memory_thermal], 5U);
}

TEST(GpuMetrics, DecodesTheMi300Family) {
  check_instinct<V1dot4>(4);
  check_instinct<V1dot5>(5);
  check_instinct<V1dot6>(6);
  check_instinct<V1dot7>(7);
  check_instinct<V1dot8>(8);
}

TEST(GpuMetrics, WalksTaggedRecordsAndSkipsUnknownOnes) {
  std::string records;
  const auto add = [&]<class T>(U64 id, U64 type, const std::vector<T>& values) {
    records += bytes_of(U64{3} << 24U | type << 20U | id << 10U | values.size());
    for (const T value : values) records += bytes_of(value);
  };
  add(0, 2, std::vector<U16>{52});
  add(900, 0, std::vector<std::uint8_t>{1, 2, 3});
  add(7, 6, std::vector<U64>{65536});
  add(11, 4, std::vector<U32>{300});
  add(33, 2, std::vector<U16>{1900, 1890, 0xffff});
  add(37, 2, std::vector<U16>{1300});
  const auto decoded = decode_gpu_metrics(
      bytes_of(Header{static_cast<U16>(8 + records.size()), 1, 9}) + bytes_of(U32{6}) + records);
  EXPECT_EQ(decoded->sample.hotspot_temperature_c, 52);
  EXPECT_EQ(decoded->sample.energy_j, 1);
  EXPECT_EQ(decoded->throttled_cycles[Throttle::power], 300U);
  EXPECT_EQ(decoded->sample.core_mhz, 1890);
  EXPECT_EQ(decoded->sample.memory_mhz, 1300);
}

template <class Table>
void check_apu(Table table, U16 activity) {
  SCOPED_TRACE(table.header.content);
  table.edge = 4550, table.activity = activity, table.power = 15000, table.core = 1600,
  table.memory = 800;
  const Sample sample = decode_gpu_metrics(bytes_of(table))->sample;
  EXPECT_THAT((std::array{sample.temperature_c, sample.activity_percent, sample.power_w,
                          sample.core_mhz, sample.memory_mhz}),
              ::testing::ElementsAre(45.5, 75, 15, 1600, 800));
}

TEST(GpuMetrics, DecodesApus) {
  check_apu(blank<V2dot0>(2, 0), 7500);
  for (const auto& [content, size] : {std::pair{1, 120}, {2, 128}, {3, 152}, {4, 168}}) {
    check_apu(blank<V2dot4>(2, static_cast<std::uint8_t>(content), static_cast<U16>(size)), 7500);
  }
  auto strix = blank<V3dot0>(3, 0);
  strix.power_cycles[0] = 3, strix.power_cycles[2] = 4;
  check_apu(strix, 75);
  EXPECT_EQ(decode_gpu_metrics(bytes_of(strix))->throttled_cycles[Throttle::power], 7U);
}

TEST(GpuMetrics, TrustsTheHeadersSizeAndRefusesWhatItCannotRead) {
  auto table = blank<V1dot3>(1, 3, 56);
  table.core = 1700, table.memory = 1600;
  const auto decoded = decode_gpu_metrics(bytes_of(table) + std::string(4000, '\0'));
  EXPECT_EQ(decoded->sample.core_mhz, 1700);
  EXPECT_FALSE(decoded->sample.memory_mhz);
  EXPECT_FALSE(decoded->sample.power_w) << "all ones";
  EXPECT_TRUE(decode_gpu_metrics(bytes_of(table).substr(0, 55)).is(Absence::Cause::malformed));
  EXPECT_TRUE(decode_gpu_metrics("").is(Absence::Cause::malformed));
  EXPECT_TRUE(decode_gpu_metrics(bytes_of(blank<V1dot3>(1, 10))).is(Absence::Cause::unsupported));
}

RC_GTEST_PROP(GpuMetrics, AnyBodyDecodesToSharesInRange, (const std::string& body)) {
  const Header header{static_cast<U16>(4 + body.size()), 1, *rc::gen::inRange<std::uint8_t>(0, 10)};
  RC_ASSERT(decode_gpu_metrics(bytes_of(header) + body)->sample.activity_percent.value_or(0) <=
            100);
}

TEST(AmdTables, TellPairsFromPointsAndOffsets) {
  using vendors::amd::parse_overdrive_table;
  const auto pair = parse_overdrive_table(
      "OD_SCLK:\n0: 500Mhz\n1: 2660Mhz\nOD_MCLK:\n0: 97Mhz\n1: 1300MHz\nOD_VDDC_CURVE:\n0: 1351MHz "
      "750mV\n"
      "OD_RANGE:\nSCLK:     500Mhz       5000Mhz\n");
  EXPECT_EQ(pair.core, (vendors::amd::MhzRange{500, 2660}));
  EXPECT_EQ(pair.core_limits, (vendors::amd::MhzRange{500, 5000}));
  EXPECT_EQ(pair.memory_max, 1300U);
  EXPECT_FALSE(parse_overdrive_table("OD_SCLK:\n0: 300MHz 750mV\n1: 600MHz 769mV\n").core);
  EXPECT_FALSE(parse_overdrive_table("OD_SCLK_OFFSET:\n0Mhz\n").core);
  EXPECT_EQ(vendors::amd::current_mhz(vendors::amd::parse_dpm_table("S: 19Mhz *\n0: 500Mhz\n")),
            19U);
}

Sample first_sample(const Root& root) {
  Sampler sampler(root, read_inventory(root).gpus);
  sampler.wait_for_first_samples(Deadline::after(Seconds(120)));
  return sampler.history(0).at(0);
}

Root machine(const std::string& name) {
  for (const auto& entry : std::filesystem::directory_iterator(corpus_directory() / "machines")) {
    if (entry.path().filename().native().starts_with(name + '.')) return Root::open(entry.path());
  }
  throw Error("the corpus lacks " + name);
}

TEST(RealCaptures, GpuMetricsAgreesWithHwmon) {
  NEEDS_CORPUS();
  for (const char* name : {"rdna3-rx7800xt", "rdna4-rx9070", "apu-phoenix"}) {
    SCOPED_TRACE(name);
    const Root root = machine(name);
    const std::string device = *read_inventory(root).gpus.at(0).sysfs_path;
    const std::string hwmon = device + "/hwmon/" + root.list(device + "/hwmon")->at(0);
    const auto sensor = [&](const char* file) {
      return static_cast<double>(*root.number(hwmon + file));
    };
    const Sample sample = decode_gpu_metrics(*root.read(device + "/gpu_metrics"))->sample;
    EXPECT_EQ(sample.core_mhz, sensor("/freq1_input") / 1e6);
    EXPECT_EQ(sample.temperature_c, sensor("/temp1_input") / 1e3);
    EXPECT_NEAR(sample.power_w.value(), sensor("/power1_average") / 1e6, 0.5);
  }
}

TEST(RealCaptures, WithoutGpuMetricsOtherFilesServe) {
  NEEDS_CORPUS();
  for (const char* name :
       {"polaris-rx580", "vega56", "rdna1-rx5700xt", "rdna2-rx6600", "apu-vangogh"}) {
    const Sample sample = first_sample(machine(name));
    EXPECT_TRUE(sample.core_mhz && sample.memory_mhz) << name << to_json(sample);
    EXPECT_FALSE(sample.throttling) << name;
  }
  EXPECT_TRUE(first_sample(machine("nvidia-rtx4080")).absence);
}

TEST(Sampler, ReadsCountersAndSurvivesBadFiles) {
  SyntheticNode node;
  const std::string device = node.add(AmdCard{});
  node.write(device + "/gpu_metrics", "garbage");
  node.write(device + "/pp_dpm_sclk", "0: 500Mhz\n1: 77Mhz *\n2: 1700Mhz");
  node.write(device + "/gpu_busy_percent", "many");
  node.write(device + "/hwmon/hwmon3/pwm1", "51");
  node.write(device + "/pcie_replay_count", "6");
  node.write(device + "/ras/gfx_err_count", "ue: 1\nce: 2");
  node.write(device + "/ras/sdma_err_count", "Query currently inaccessible");
  node.write(device + "/ras/umc_err_count", "ue: 0\nce: 3\nde: 9");
  node.write("/sys/class/kfd/kfd/topology/nodes/2/gpu_id", "4242");
  node.write("/sys/class/kfd/kfd/proc/10/vram_4242", "4096");
  node.write("/sys/class/kfd/kfd/proc/11/vram_4242", "0");
  const Sample sample = first_sample(node.root());
  EXPECT_THAT((std::array{sample.core_mhz, sample.pcie_replays, sample.ecc_corrected,
                          sample.ecc_uncorrected, sample.process_count, sample.activity_percent}),
              ::testing::ElementsAre(77, 6, 5, 1, 1, std::nullopt));
  EXPECT_DOUBLE_EQ(sample.fan_percent.value(), 20);
  EXPECT_EQ(sample.performance_state, "auto");
  EXPECT_EQ(to_json(from_json<Sample>(to_json(sample))), to_json(sample));
}

TEST(Sampler, LeavesASleepingGpuAlone) {
  NEEDS_SANDBOX();
  AmdgpuNode node({AmdFamily::rdna3});
  node.files().write(node.device_directory(0) + "/power/runtime_status", "suspended");
  EXPECT_EQ(first_sample(node.files().root()).absence->cause, Absence::Cause::asleep);
  EXPECT_THAT(node.gpuyard({"clocks", "show"}).out, HasSubstr("asleep"));
  EXPECT_EQ(node.read_count(0), 0);
}

TEST(Sampler, AHungGpuStallsNoOtherAndIsLeftBehind) {
  NEEDS_SANDBOX();
  AmdgpuNode node({AmdFamily::mi300, AmdFamily::mi300});
  const Root root = node.files().root();
  node.hang(0);
  Sampler sampler(root, read_inventory(root).gpus, {.interval = Seconds(0.02)});
  EXPECT_TRUE(eventually([&] { return sampler.history(1).size() >= 10; }));
  EXPECT_THAT(sampler.history(0), ::testing::IsEmpty());
  EXPECT_GE(sampler.stop().samples, 10U);
  EXPECT_EQ(sampler.latest(0).absence->cause, Absence::Cause::timed_out);
}

TEST(Sampler, ARunEndsThoughItsGpuStillHangs) {
  NEEDS_SANDBOX();
  AmdgpuNode node({AmdFamily::mi300});
  node.hang(0);
  const Outcome outcome = node.gpuyard({"run", "--", "true"});
  EXPECT_EQ(outcome.status, 75);
  EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("invalid"), HasSubstr("not answered")));
}

TEST(History, StaysBoundedSpansAllAndKeepsADip) {
  telemetry::History history(100);
  for (int index = 0; index < 100'000; ++index) {
    history.add({.seconds = index * 1.0,
                 .core_mhz = index == 31'337 ? 900 : 1900,
                 .activity_percent = 100});
  }
  const auto& kept = history.samples();
  EXPECT_THAT(kept.size(), ::testing::AllOf(::testing::Ge(50U), ::testing::Le(100U)));
  EXPECT_TRUE(std::ranges::is_sorted(kept, {}, &Sample::seconds));
  EXPECT_EQ(kept.front().seconds, 0);
  EXPECT_GT(kept.back().seconds, 98'000);
  EXPECT_EQ(std::ranges::min(kept, {}, &Sample::core_mhz).seconds, 31'337);
}

TEST(Prometheus, LabelsStayTextAndAbsentValuesHaveNoLine) {
  const std::string text = telemetry::prometheus_text(
      {{.sample = {.core_mhz = 1900, .energy_j = 2}, .labels = {{"card_model", "a\"} 1\nb"}}}},
      "amd_");
  EXPECT_THAT(
      text,
      HasSubstr(
          R"(amd_gpu_clock{card_model="a\"} 1\\x0ab",clock_index="0",clock_type="system"} 1900)"));
  EXPECT_THAT(text, HasSubstr("\"} 2000000\n"));
  EXPECT_THAT(text, ::testing::Not(HasSubstr("gpu_power_usage")));
  EXPECT_ERROR(telemetry::prometheus_text({}, "a-b"), InputError, "a-b");
}

}  // namespace
}  // namespace gpuyard::testing
