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

std::string bash_script(const std::vector<Outline>& all) {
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
  return fmt::format(R"sh(# Completion of gpuyard for bash.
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

/// Returns the text for use between single quotes, with a backslash before each of `special`.
std::string zsh_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return escaped;
}

std::string zsh_function_of(std::string command) {
  std::ranges::replace(command, ' ', '_');
  return '_' + command;
}

/// Returns the specifications that zsh's _arguments takes, one for each name of the parameter.
std::string zsh_specifications(const Outline::Parameter& parameter) {
  if (parameter.names.front() == "COMMAND") return " \\\n    '*::command:_normal'";
  if (!parameter.names.front().starts_with('-')) return "";
  const std::string choices = choices_in(parameter.value);
  const bool is_path = contains(parameter.value, "FILE") || contains(parameter.value, "DIR") ||
                       parameter.value == "PATH";
  const std::string action = is_path ? "_files" : choices.empty() ? " " : '(' + choices + ')';
  std::string text;
  for (const auto& name : parameter.names) {
    text += fmt::format(
        " \\\n    '*{}{}[{}]{}'", name, parameter.takes_value && name.starts_with("--") ? "=" : "",
        zsh_escaped(parameter.help, "[]:\\"),
        parameter.takes_value ? fmt::format(":{}:{}", zsh_escaped(parameter.value, ":"), action)
                              : "");
  }
  return text;
}

std::string zsh_body(const Outline& command, const std::vector<Outline>& all) {
  std::string text;
  if (command.subcommands.empty()) {
    for (const auto& parameter : command.parameters) text += zsh_specifications(parameter);
    if (!contains(text, "*::command")) text += " \\\n    '*:file:_files'";
    return "  _arguments -S '--help[Show the help]' '--json[Print the result as JSON]'" + text;
  }
  for (const auto& name : command.subcommands) {
    const auto child = std::ranges::find(all, command.name + ' ' + name, &Outline::name);
    text += fmt::format(" \\\n    '{}:{}'", name, zsh_escaped(child->summary, ""));
  }
  return "  _gpuyard_dispatch " + zsh_function_of(command.name) + text;
}

std::string zsh_script(const std::vector<Outline>& all) {
  std::string functions;
  for (const Outline& command : all) {
    functions +=
        fmt::format("{}() {{\n{}\n}}\n\n", zsh_function_of(command.name), zsh_body(command, all));
  }
  return fmt::format(R"sh(#compdef gpuyard

# Offers the subcommands, or hands the rest of the line to the function of the one that was typed.
_gpuyard_dispatch() {{
  local -a subcommands=("${{@:2}}")
  if ((CURRENT == 2)); then
    _describe command subcommands
  else
    shift words
    ((CURRENT--))
    (($+functions[$1_$words[1]])) && $1_$words[1]
  fi
}}

{}if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _gpuyard "$@"; else compdef _gpuyard gpuyard; fi
)sh",
                     functions);
}

}  // namespace

void completion(Command& program) {
  Command command = program.add("completion", "Print the script that completes commands in a shell",
                                "  source <(gpuyard completion)\n"
                                "  gpuyard completion zsh > _gpuyard");
  auto& shell = command.arguments<std::string>();
  shell = "bash";
  command.option("SHELL", shell, "The shell: bash, which is the default, or zsh")
      .one_of({"bash", "zsh"});
  command.on_run([&program, &shell](const Output& output) {
    const std::string script = (shell == "zsh" ? zsh_script : bash_script)(program.outline());
    output.result(Json::document({{"script", script}}), script);
    return 0;
  });
}

}  // namespace gpuyard::cli::commands
