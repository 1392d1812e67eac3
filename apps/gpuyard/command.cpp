#include "command.hpp"

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "gpuyard/error.hpp"

namespace gpuyard::cli {
namespace {

constexpr int usage_status = 2;
constexpr std::size_t help_columns = 100;

/// Status 1 says that the thing under test failed, so gpuyard's own trouble never has it.
int status_of(const std::exception& error, bool errors_are_failures) {
  if (dynamic_cast<const Unavailable*>(&error) != nullptr) return 3;
  const bool own_trouble = dynamic_cast<const Error*>(&error) == nullptr ||
                           dynamic_cast<const InputError*>(&error) != nullptr ||
                           dynamic_cast<const SystemError*>(&error) != nullptr;
  return errors_are_failures && !own_trouble ? 1 : usage_status;
}

/// The next file or socket to be opened would become a closed standard stream, and get its text.
void open_closed_streams() {
  for (int fd = 0; fd <= 2; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

/// The innermost command that the command line names.
CLI::App* chosen_command(CLI::App* app) {
  while (!app->get_subcommands().empty()) app = app->get_subcommands().front();
  return app;
}

std::string full_name(const CLI::App* app) {
  const CLI::App* parent = app->get_parent();
  return parent == nullptr ? app->get_name() : full_name(parent) + ' ' + app->get_name();
}

/// The arguments in reverse, as CLI11 takes them. It would split "[a,b]" as a list of its own, so
/// after "--" such an argument gets a NUL at its end, which no real one can have.
/// "help prove" becomes "prove --help".
std::vector<std::string> shielded_arguments(int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  if (!arguments.empty() && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.insert(std::ranges::find(arguments, "--"), "--help");
  }
  for (auto word = std::ranges::find(arguments, "--"); word != arguments.end(); ++word) {
    if (word->starts_with('[') && word->ends_with(']')) word->push_back('\0');
  }
  return {arguments.rbegin(), arguments.rend()};
}

std::string unshield(std::string word) {
  if (word.ends_with('\0')) word.pop_back();
  return word;
}

/// A name with an underscore is another tool's spelling, which is taken but not shown.
Outline::Parameter parameter_of(const CLI::Option* option) {
  Outline::Parameter parameter{.takes_value = option->get_items_expected_max() > 0,
                               .help = option->get_description()};
  for (const auto& name : option->get_snames()) parameter.names.push_back('-' + name);
  for (const auto& name : option->get_lnames()) {
    if (!contains(name, "_")) parameter.names.push_back("--" + name);
  }
  if (parameter.names.empty()) {
    parameter.names = {option->get_name()};
  } else if (parameter.takes_value) {
    parameter.value = option->get_type_name();
    const std::string fallback = option->get_default_str();
    if (!fallback.empty()) parameter.help += " (default: " + fallback + ')';
    if (option->get_required()) parameter.help += " (required)";
  }
  return parameter;
}

/// Breaks `text` between words, into lines of at most `width` bytes.
std::string wrapped(std::string_view text, std::size_t width) {
  std::vector<std::string> rows;
  for (const std::string_view word : words(text)) {
    if (rows.empty() || rows.back().size() + 1 + word.size() > width) {
      rows.emplace_back(word);
    } else {
      rows.back().append(" ").append(word);
    }
  }
  return join(rows, "\n");
}

/// Words options as the man page does. The lists of what excludes what would bury the help, and
/// the error names them when it matters.
struct Formatter final : CLI::Formatter {
  std::string make_option_name(const CLI::Option* option, bool /*positional*/) const override {
    return join(parameter_of(option).names, ", ");
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return ' ' + parameter_of(option).value;
  }
  std::string make_option_desc(const CLI::Option* option) const override {
    return wrapped(parameter_of(option).help, help_columns - get_column_width());
  }
};

std::vector<std::string> subcommands_of(const CLI::App* app) {
  std::vector<std::string> names;
  for (const CLI::App* child : app->get_subcommands([](const CLI::App*) { return true; }))
    names.push_back(child->get_name());
  return names;
}

/// CLI11 would only say that an argument "was not expected".
std::string explain(const CLI::ParseError& error, const CLI::App* chosen) {
  const bool runs_a_command =
      !chosen->remaining().empty() && chosen->get_option_no_throw("COMMAND") != nullptr;
  for (const CLI::App* app = chosen; app != nullptr; app = app->get_parent()) {
    const auto left = app->remaining();
    const auto commands = subcommands_of(app);
    if (left.empty() || commands.empty()) continue;
    if (left[0].starts_with('-'))
      return fmt::format("{} must come after the name of a command that takes it", left[0]);
    return fmt::format("'{} {}' is not a command; the {} {}", full_name(app), left[0],
                       commands.size() == 1 ? "only one is" : "commands are", join(commands, ", "));
  }
  if (runs_a_command)
    return fmt::format("{}. If the argument belongs to your command, put -- before the command",
                       error.what());
  return error.what();
}

void add_outlines(const CLI::App* app, std::vector<Outline>& all) {
  Outline outline{full_name(app), app->get_description(), app->get_footer()};
  for (const CLI::Option* option : app->get_options()) {
    if (option->get_group().empty() || option->check_lname("help") || option->check_lname("json"))
      continue;
    outline.parameters.push_back(parameter_of(option));
  }
  const auto children = outline.subcommands = subcommands_of(app);
  all.push_back(std::move(outline));
  for (const auto& name : children) add_outlines(app->get_subcommand(name), all);
}

std::string footer_of(const std::string& examples) {
  return examples.empty() ? "" : "Examples:\n" + examples;
}

template <class T>
constexpr bool is_optional = false;
template <class T>
constexpr bool is_optional<std::optional<T>> = true;

}  // namespace

Option Option::required() {
  return Option(option_->required());
}

Option Option::value_name(const std::string& name) {
  return Option(option_->type_name(name));
}

Option Option::one_of(const std::vector<std::string>& choices) {
  const auto check = [choices](const std::string& value) -> std::string {
    if (std::ranges::find(choices, value) != choices.end()) return "";
    return fmt::format("'{}' is not one of {}", value, join(choices, ", "));
  };
  return Option(option_->check(check)->type_name(join(choices, "|")));
}

Option Option::between(double least, double most) {
  return Option(option_->check([least, most](const std::string& text) -> std::string {
    const auto value = parse_double(text);
    if (value && *value >= least && *value <= most) return "";
    return fmt::format("'{}' is not a number from {} to {}", text, least, most);
  }));
}

Option Option::excludes(Option other) {
  return Option(option_->excludes(other.option_));
}

Option Option::comma_separated() {
  return Option(option_->delimiter(','));
}

Option Option::hidden() {
  return Option(option_->group(""));
}

struct Command::Program {
  struct Work {
    Action action;
    std::optional<int> error_status;
  };

  CLI::App app;
  bool json = false;
  std::map<const CLI::App*, Work> work;
  std::set<const CLI::App*> failing_on_errors;
  std::vector<std::shared_ptr<void>> arguments;
};

Command::Command(const std::string& description, const std::string& version_text,
                 const std::string& examples)
    : program_(std::make_shared<Program>()), app_(&program_->app) {
  app_->name(version_text.substr(0, version_text.find(' ')));  // "gpuyard 1.2.3"
  app_->description(description);
  app_->footer(footer_of(examples));
  app_->set_version_flag("--version", version_text,
                         "Show the version and the modules that are built in");
  app_->require_subcommand(0, 1);
  app_->formatter(std::make_shared<Formatter>());
  app_->get_formatter()->column_width(32);
}

Command::Command(std::shared_ptr<Program> program, CLI::App* app)
    : program_(std::move(program)), app_(app) {}

void Command::keep(std::shared_ptr<void> values) {
  program_->arguments.push_back(std::move(values));
}

Command Command::add(const std::string& name, const std::string& summary,
                     const std::string& examples) {
  CLI::App* child = app_->add_subcommand(name, summary);
  child->footer(footer_of(examples));
  return {program_, child};
}

Option Command::flag(const std::string& names, bool& target, const std::string& help) {
  return Option(app_->add_flag(names, target, help));
}

template <class T>
Option Command::option(const std::string& names, T& target, const std::string& help) {
  if constexpr (is_optional<T>) {
    using Value = typename T::value_type;
    return Option(app_->add_option_function<Value>(
        names, [&target](const Value& value) { target = value; }, help));
  } else if constexpr (std::same_as<T, std::vector<std::string>>) {
    // "--gpus 0 FILE" must leave FILE to the positional argument.
    return Option(app_->add_option(names, target, help)
                      ->allow_extra_args(names[0] != '-')
                      ->transform(unshield));
  } else {
    return Option(app_->add_option(names, target, help)->capture_default_str());
  }
}

using Text = const std::string&;
template Option Command::option(Text, std::string&, Text);
template Option Command::option(Text, double&, Text);
template Option Command::option(Text, int&, Text);
template Option Command::option(Text, std::uint64_t&, Text);
template Option Command::option(Text, std::optional<std::string>&, Text);
template Option Command::option(Text, std::optional<double>&, Text);
template Option Command::option(Text, std::optional<int>&, Text);
template Option Command::option(Text, std::optional<std::uint64_t>&, Text);
template Option Command::option(Text, std::vector<std::string>&, Text);

Option Command::root_option(std::optional<std::string>& target) {
  return option("--root", target,
                "Read a snapshot, or a directory of host files, instead of this host")
      .value_name("DIR|ARCHIVE");
}

void Command::on_run(Action action, std::optional<int> error_status) {
  flag("--json", program_->json, "Print the result as JSON");
  program_->work[app_] = {std::move(action), error_status};
}

void Command::errors_are_failures() {
  program_->failing_on_errors.insert(app_);
}

std::vector<Outline> Command::outline() const {
  std::vector<Outline> all;
  add_outlines(app_, all);
  return all;
}

int Command::run(int argc, const char* const* argv) {
  open_closed_streams();
  try {
    app_->parse(shielded_arguments(argc, argv));
  } catch (const CLI::Success& request) {
    return app_->exit(request);
  } catch (const CLI::ParseError& error) {
    const CLI::App* chosen = chosen_command(app_);
    Output::error(fmt::format("{}\nTry `{} --help`.", explain(error, chosen), full_name(chosen)));
    return program_->work[chosen].error_status.value_or(usage_status);
  }

  const auto& [action, error_status] = program_->work[chosen_command(app_)];
  if (!action) {
    fmt::print(stderr, "{}", app_->help());
    return usage_status;
  }
  try {
    return action(Output(program_->json));
  } catch (const std::exception& error) {
    Output::error(error.what());
    bool fails = false;
    for (const CLI::App* app = chosen_command(app_); app != nullptr; app = app->get_parent())
      fails = fails || program_->failing_on_errors.contains(app);
    return error_status.value_or(status_of(error, fails));
  }
}

}  // namespace gpuyard::cli
