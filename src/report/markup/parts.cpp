#include "report/markup/parts.hpp"

#include "base/text.hpp"

namespace gpuyard::report {

Html table(std::initializer_list<const char*> headings, const Html& rows) {
  if (rows.markup().empty()) return {};
  Html head;
  for (const std::string_view heading : headings) {
    const bool number = heading.starts_with('>');  // as in Table
    head.add(number ? "<th class=number>{}</th>" : "<th>{}</th>", heading.substr(number ? 1 : 0));
  }
  return Html("<div class=\"scroll\"><table><tr>{}</tr>\n{}</table></div>\n", head, rows);
}

Html section(std::string_view title, const Html& body) {
  return body.markup().empty() ? Html() : Html("<h2>{}</h2>\n{}\n", title, body);
}

Html breakable(std::string_view text) {
  Html html;
  for (bool first = true; const std::string_view piece : split(text, ',')) {
    if (!first) html.add(piece.starts_with(' ') ? "," : ",<wbr>");
    html.add("{}", piece);
    first = false;
  }
  return html;
}

Html verdict_cell(Verdict verdict) {
  return Html(R"(<td class="toned tight {0}">{0}</td>)", to_string(verdict));
}

Html verdict_panel(Verdict verdict, std::string_view subject, std::string_view summary,
                   const std::vector<std::string>& facts) {
  return Html(R"(<header class="verdict {}"><h1>{}: {}</h1><p>{}</p><p class="faint">{}</p></header>
)",
              to_string(verdict), to_upper(to_string(verdict)), subject, breakable(summary),
              join(facts, " · "));
}

}  // namespace gpuyard::report
