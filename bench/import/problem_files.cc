#include "bench/import/problem_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <fstream>
#include <system_error>

#include "bench/import/tables/table.h"
#include "kernels/json.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

Json RemarksJson(const Remarks& remarks) {
  Json list = Json::array();
  for (const auto& [reason, count] : remarks)
    list.push_back({{"reason", reason}, {"count", count}});
  return list;
}

std::string Counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

void ReadLogOrTable(LineReader& lines, LogReader& logs, ProblemList& list) {
  const std::string_view start = lines.Start();
  if (start.starts_with("PK\3\4") || start.starts_with("\xd0\xcf\x11\xe0"))
    throw UsageError("a workbook or an archive; save the sheet as CSV");
  if (start.starts_with("\x93NUMPY")) throw UsageError("a tensor, which goes with --a or --b");
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    throw UsageError("it is UTF-16; save it as UTF-8, or pipe it through iconv -f UTF-16 -t UTF-8");
  if (start.empty()) throw UsageError("it is empty");
  std::string hint;
  if (!LogReader::HasRecords(start) && HasTableHeader(start, hint)) return ReadTable(lines, list);
  const int64_t before = list.records();
  logs.Read(lines);
  if (list.records() > before) return;
  throw UsageError(
      !hint.empty()
          ? hint
          : "it has no record of cuBLAS, cuBLASLt, cuDNN, oneDNN, MKL or TunableOp, and no "
            "table's header (m, n, k; or n, c, h, w, k, r, s; or shape)");
}

ProblemFiles ReadProblemFiles(const std::vector<std::string>& paths, bool ranked) {
  ProblemList list;
  LogReader logs(list);
  for (const std::string& path : paths) {
    try {
      LineReader lines = LineReader::OfFile(path);
      ReadLogOrTable(lines, logs, list);
    } catch (const UsageError& error) {
      throw UsageError(path + ": " + error.what());
    }
  }
  logs.Finish();
  Json summary{{"formats", list.formats()},
               {"records", list.records()},
               {"skipped", RemarksJson(list.skipped())},
               {"notes", RemarksJson(list.notes())}};
  ranked |= list.counted();
  ProblemFiles files{std::move(list).Take(ranked), ""};
  int64_t calls = 0;
  for (const ListedProblem& listed : files.problems) calls += listed.usage.Total();
  summary["problems"] = files.problems.size();
  summary["calls"] = calls;
  files.summary = JsonText(summary);
  if (!files.problems.empty()) return files;
  std::string text = SummaryText(files.summary);
  text.pop_back();
  throw UsageError(fmt::format("{}: no GEMM or convolution that can run. {}",
                               paths.size() == 1 ? paths[0] : "--problems", text));
}

std::string SummaryText(const std::string& summary) {
  const Json json = Json::parse(summary);
  std::string lines;
  int64_t skipped = 0;
  for (const Json& skip : json["skipped"]) {
    skipped += skip["count"].get<int64_t>();
    lines += fmt::format("  Skipped {}: {}\n", skip["count"].get<int64_t>(),
                         skip["reason"].get<std::string>());
  }
  for (const Json& note : json["notes"]) {
    lines += fmt::format("  Note ({}): {}\n", note["count"].get<int64_t>(),
                         note["reason"].get<std::string>());
  }
  return fmt::format("Read {} ({}): {} of {}, {} skipped.\n{}", Counted(json["records"], "record"),
                     fmt::join(json["formats"].get<std::vector<std::string>>(), ", "),
                     Counted(json["calls"], "call"), Counted(json["problems"], "problem"), skipped,
                     lines);
}

std::string HandOver(const ProblemFiles& files) {
  const int descriptor = memfd_create("problems", 0);
  std::string path = fmt::format("/proc/self/fd/{}", descriptor);
  if (descriptor < 0 || !(std::ofstream(path) << files.summary << '\n'
                                              << TableOf(files.problems) << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "cannot pass on the problems");
  }
  return path;
}

ProblemFiles TakeOver(const std::string& path) {
  LineReader lines = LineReader::OfFile(path);
  const std::string summary(lines.Next().value_or(""));
  ProblemList list;
  ReadTable(lines, list);
  return {std::move(list).Take(/*costliest_first=*/false), summary};
}

}  // namespace drift
