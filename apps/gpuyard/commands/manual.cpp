#include <fmt/format.h>

#include "base/text.hpp"
#include "command.hpp"
#include "gpuyard/version.hpp"

namespace gpuyard::cli::commands {
namespace {

/// Whole lines of text, in which roff finds no request, and changes no character of a command.
std::string roff(std::string_view text) {
  std::string escaped;
  for (const auto line : lines(text)) {
    escaped += "\\&";
    for (const char letter : line) {
      switch (letter) {
        case '\\':
          escaped += "\\e";
          break;
        case '-':
          escaped += "\\-";
          break;
        case '\'':
          escaped += "\\(aq";
          break;
        case '`':
          escaped += "\\(ga";
          break;
        default:
          escaped += letter;
      }
    }
    escaped += '\n';
  }
  return escaped;
}

std::string describe(const Outline& command) {
  std::string text = ".SS " + roff(command.name) + roff(command.summary);
  for (const Outline::Parameter& parameter : command.parameters) {
    text += ".TP\n.B " + roff(trim(join(parameter.names, ", ") + ' ' + parameter.value)) +
            roff(parameter.help);
  }
  if (!command.examples.empty()) text += ".PP\n.nf\n" + roff(command.examples) + ".fi\n";
  return text;
}

std::string page_of(const std::vector<Outline>& all) {
  std::string page = fmt::format(R"(.TH GPUYARD 1 "" "gpuyard {}"
.SH NAME
gpuyard \- take a GPU node from bare to proven
.SH SYNOPSIS
.B gpuyard
.I COMMAND
.RI [ OPTION ...]
.SH DESCRIPTION
{}.PP
Every command takes
.B \-\-help
and
.BR \-\-json .
The guides are in share/doc/gpuyard.
.SH COMMANDS
)",
                                 version(), roff(all.front().summary));
  for (const Outline& command : all) {
    if (command.subcommands.empty()) page += describe(command);
  }
  return page;
}

}  // namespace

void manual(Command& program) {
  program.add("manual", "Print the man page", "  gpuyard manual | man -l -")
      .on_run([&program](const Output& output) {
        const std::string page = page_of(program.outline());
        output.result(Json::document({{"roff", page}}), page);
        return 0;
      });
}

}  // namespace gpuyard::cli::commands
