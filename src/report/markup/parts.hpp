#pragma once

// The reports of a node and of a fleet are both made of these parts.

#include <vector>

#include "gpuyard/verdict.hpp"
#include "report/markup/html.hpp"

namespace gpuyard::report {

/// Returns nothing if there are no rows. A heading that starts with '>' aligns its column right.
Html table(std::initializer_list<const char*> headings, const Html& rows);

/// Returns nothing if the body is empty.
Html section(std::string_view title, const Html& body);

/// Lets the browser break `text` after each comma, so that it never splits a name of a host list.
Html breakable(std::string_view text);

Html verdict_cell(Verdict verdict);

Html verdict_panel(Verdict verdict, std::string_view subject, std::string_view summary,
                   const std::vector<std::string>& facts);

}  // namespace gpuyard::report
