#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "command.hpp"

namespace gpuyard::cli::commands {
namespace {

/// "quick standard" of "quick|standard". Words in capitals only name a value.
std::string choices_in(std::string_view value) {
  std::vector<std::string> choices;
  for (const auto word : split(value, '|')) {
    if (word == to_lower(word)) choices.emplace_back(word);
  }
  return join(choices, " ");
}

std::string script_for(const std::vector<Outline>& all) {
  std::string table;
  for (const Outline& command : all) {
    std::vector<std::string> words = command.subcommands;
    words.emplace_back("--help");
    if (command.subcommands.empty()) words.emplace_back("--json");
    for (const Outline::Parameter& parameter : command.parameters) {
      for (const auto& name : parameter.names) {
        if (name.starts_with("--")) words.push_back(name);
        if (!name.starts_with('-') || !parameter.takes_value) continue;
        table += fmt::format("    '{} {}') words='{}' ;;\n", command.name, name,
                             choices_in(parameter.value));
      }
    }
    table += fmt::format("    '{}') words='{}' ;;\n", command.name, join(words, " "));
  }
  return fmt::format(R"sh(# Completion of gpuyard for bash, and for zsh after bashcompinit.
_gpuyard_words() {{
  case $1 in
{}    *) return 1 ;;
  esac
}}

_gpuyard() {{
  local command=gpuyard words word index typed=${{COMP_WORDS[COMP_CWORD]}}
  COMPREPLY=()
  for ((index = 1; index < COMP_CWORD; index++)); do
    word=${{COMP_WORDS[index]}}
    [[ $word != -- ]] || return 0
    if [[ $word != -* ]] && _gpuyard_words "$command $word"; then command+=" $word"; fi
  done
  if [[ $word != -* ]] || ! _gpuyard_words "$command $word"; then
    _gpuyard_words "$command"
    # A command's arguments are files, unless an option has been begun.
    [[ $typed == -* || $words != -* ]] || return 0
  fi
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -o default -F _gpuyard gpuyard
)sh",
                     table);
}

}  // namespace

void completion(Command& program) {
  program
      .add("completion", "Print the script that completes commands in bash",
           "  source <(gpuyard completion)")
      .on_run([&program](const Output& output) {
        const std::string script = script_for(program.outline());
        output.result(Json::document({{"script", script}}), script);
        return 0;
      });
}

}  // namespace gpuyard::cli::commands
