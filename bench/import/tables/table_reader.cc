#include <fmt/format.h>
#include <fmt/ranges.h>

#include <climits>
#include <map>

#include "bench/import/scan.h"
#include "bench/import/tables/cells.h"
#include "bench/import/tables/table.h"
#include "reference/operation.h"
#include "reference/printable.h"
#include "reference/usage_error.h"

namespace drift {
namespace {

constexpr int64_t kMostTitleLines = 100;
constexpr int64_t kMostLines = 1000000;
constexpr int64_t kMostCalls = 1000000000000;

// The first word of each group is the column's name, and the others are its aliases. Each number
// that an operation takes as a flag is a column too.
constexpr std::string_view kColumnNames =
    "op operation,shape,dtype type datatype precision,out_dtype outputdtype outtype outputtype,"
    "input inputs,calls count,label name layer,in_use,compute,"
    "m,n,k,batch b batchsize batchcount,trans_a ta at transposea,trans_b tb bt transposeb,"
    "lda,ldb,ldc,alpha,beta,bias,causal iscausal,window slidingwindow,"
    "c,h,w,r,s,groups g,layout,pad padding,pad_h paddingh hpad,pad_w paddingw wpad,"
    "stride strides,stride_h hstride u,stride_w wstride v,"
    "dilation dil,dilation_h dilh,dilation_w dilw,"
    "d,t,pad_d paddingd dpad,stride_d dstride,dilation_d dild";
constexpr std::string_view kGemmOnly = "m batch trans_a trans_b lda ldb ldc alpha beta bias";
constexpr std::string_view kConvOnly =
    "c h w r s groups layout pad pad_h pad_w stride stride_h stride_w dilation dilation_h "
    "dilation_w d t pad_d stride_d dilation_d";

// Case, punctuation and a remark in brackets do not count: "Trans A", "# m", "K (inner)".
std::string HeadingKey(std::string_view heading) {
  std::string key = LowerCase(TextBefore(TextBefore(heading, '('), '['));
  std::erase_if(key, [](char letter) { return Contains(" _-#*`:.\n", {&letter, 1}); });
  return key;
}

std::string_view ColumnCalled(std::string_view heading) {
  static const auto columns = [] {
    std::map<std::string, std::string> all;
    for (const Operation* operation : AllOperations()) {
      for (const Flag& flag : operation->Flags()) {
        if (flag.kind == Flag::Kind::kNumber) all[HeadingKey(flag.name)] = flag.name;
      }
    }
    for (const std::string_view group : SplitAt(kColumnNames, ',')) {
      for (const std::string_view word : SplitAt(group, ' '))
        all[HeadingKey(word)] = TextBefore(group, ' ');
    }
    return all;
  }();
  const auto found = columns.find(HeadingKey(heading));
  return found == columns.end() ? "" : std::string_view{found->second};
}

struct Header {
  char delimiter = ',';
  std::vector<std::string> headings;
  Words columns;  // Empty where a heading is not ours.

  bool Has(std::string_view column) const { return std::ranges::count(columns, column) > 0; }
  int64_t Known() const { return std::ssize(columns) - std::ranges::count(columns, ""); }

  // The first column that it needs and lacks.
  std::string_view Lacking() const {
    if (Has("shape")) return "";
    const char* needed = Has("m") || !(Has("h") || Has("w")) ? "m n k"
                         : Has("h") || Has("r")              ? "n c h w k r s"
                                                             : "n c w k s";
    for (const std::string_view column : SplitAt(needed, ' ')) {
      if (!Has(column)) return column;
    }
    return "";
  }
};

Header HeaderOf(std::vector<std::string> cells, char delimiter) {
  if (delimiter == ' ' && cells[0] == "#") cells.erase(cells.begin());
  Header header{delimiter, std::move(cells), {}};
  for (const std::string& heading : header.headings)
    header.columns.push_back(ColumnCalled(heading));
  // Away from a convolution's depth, these letters stand for many things.
  const bool has_depth = header.Has("d") && header.Has("w");
  for (std::string_view& column : header.columns) {
    if (!has_depth && (column == "d" || column == "t")) column = "";
  }
  return header;
}

// With the delimiter that gives the most columns of ours.
Header BestHeaderIn(std::string_view line) {
  Header best;
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    std::optional<std::vector<std::string>> cells = SplitCells(line, delimiter);
    if (!cells) continue;
    Header header = HeaderOf(*std::move(cells), delimiter);
    // A title may well speak of "the shape of each layer", or of "sizes for M, N, K, by layer".
    const bool is_prose = delimiter == ' ' && header.Known() < std::ssize(header.columns);
    if (!is_prose && header.Known() > best.Known()) best = std::move(header);
  }
  return best;
}

class Row {
 public:
  Row(const Header& header, const std::vector<std::string>& cells)
      : header_(header), cells_(cells) {}

  void AddTo(ProblemList& list) {
    for (size_t index = 0; index < cells_.size() && index < header_.columns.size(); ++index) {
      if (index > 0 && header_.columns[index] != "label") continue;
      const std::string word = HeadingKey(cells_[index]);
      if (word == "total" || word == "totals" || word == "grandtotal" || word == "subtotal")
        return list.Skip("a row of totals");
    }
    for (size_t index = header_.columns.size(); index < cells_.size(); ++index) {
      if (cells_[index].empty()) continue;
      column_ = index;
      throw UsageError(fmt::format("'{}' has no heading; is there a stray delimiter before it?",
                                   Printable(cells_[index])));
    }
    const DType dtype = Cell("dtype").empty() ? DType::kF32 : TypeCell(Cell("dtype"));
    if (header_.Has("dtype") && Cell("dtype").empty()) list.Note("an empty dtype is taken as f32");
    const DType output =
        Cell("out_dtype").empty() ? DefaultOutput(dtype) : TypeCell(Cell("out_dtype"));
    const InputKind input = Input();
    const int64_t calls = Cell("calls").empty()
                              ? 1
                              : WholeNumberCell(Cell("calls"), header_.delimiter, 1, kMostCalls);
    const Use use{Printable(Cell("in_use"), 500), Printable(Cell("compute"))};
    const std::string label = Printable(TextOfCell(Cell("label")), 200);
    for (const Operation* operation : Operations()) {
      const Request request = RequestFor(*operation, dtype);
      for (const char* column : {"causal", "window", "scale"}) {
        if (Cell(column).empty() || request.flags.contains(column)) continue;
        list.Note(fmt::format("the column '{}' is ignored for {}", column, operation->name()));
      }
      if (Cell("shape").empty()) column_.reset();
      const Problem::Op op = operation->Read(request);
      column_.reset();
      const std::string fault = list.Add({op, dtype, output, input}, use, calls, label);
      if (!fault.empty()) throw UsageError(fault);
    }
  }

  // Of the cell that was looked at last.
  std::string ColumnText() const {
    if (!column_) return "";
    const std::string heading =
        *column_ < header_.headings.size() ? Printable(header_.headings[*column_]) : "";
    return fmt::format(", column {}{}", *column_ + 1, heading.empty() ? "" : " (" + heading + ")");
  }

 private:
  std::string_view Cell(std::string_view column) {
    const size_t index = std::ranges::find(header_.columns, column) - header_.columns.begin();
    column_ = index < header_.columns.size() ? std::optional(index) : std::nullopt;
    return column_ && index < cells_.size() ? std::string_view{cells_[index]} : "";
  }

  int64_t Size(std::string_view column, int64_t lowest = 1) {
    const std::string_view cell = Cell(column);
    if (cell.empty()) throw UsageError(fmt::format("the row has no {}", column));
    return WholeNumberCell(cell, header_.delimiter, lowest, INT_MAX);
  }

  void RequireEmpty(std::string_view columns, std::string_view cause) {
    for (const std::string_view column : SplitAt(columns, ' ')) {
      if (!Cell(column).empty())
        throw UsageError(fmt::format("'{}' does not go with {}", Printable(Cell(column)), cause));
    }
  }

  InputKind Input() {
    const std::string name = LowerCase(Cell("input"));
    Words known;
    for (const InputKind kind : kGeneratedInputKinds) {
      if (name == known.emplace_back(NameOf(kind)) || name.empty()) return kind;
    }
    throw NotOneOf("input", known);
  }

  UsageError NotOneOf(std::string_view column, const Words& known) {
    return UsageError(
        fmt::format("'{}' is not one of {}", Printable(Cell(column)), fmt::join(known, ", ")));
  }

  // A convolution that names no pass stands for all three.
  std::vector<const Operation*> Operations() {
    const std::string shape(Cell("shape"));
    const bool is_conv = shape.empty()
                             ? !Cell("w").empty() || !Cell("h").empty() || !header_.Has("m")
                             : shape[0] > '9';
    std::string name = LowerCase(Cell("op"));
    for (const Operation* operation : AllOperations()) {
      if (name.empty() && is_conv && !shape.empty() && operation->Recognises(shape))
        name = operation->family();
    }
    if (name.empty() && OperationFor(Attention()).Recognises(shape)) name = "attention";
    if (name.empty()) name = is_conv ? "conv" : "gemm";
    if (name == "matmul" || name == "linear") name = "gemm";
    std::vector<const Operation*> named;
    Words known;
    for (const Operation* operation : AllOperations()) {
      if (name == known.emplace_back(operation->name())) return {operation};
      if (name == operation->family()) named.push_back(operation);
    }
    if (named.empty()) throw NotOneOf("op", known);
    return named;
  }

  Request RequestFor(const Operation& operation, DType dtype) {
    const std::string_view family = operation.family();
    Request request{std::string(Cell("shape")), dtype};
    std::erase(request.shape, ' ');
    if (family != "gemm") RequireEmpty(kGemmOnly, family);
    if (family != "conv") RequireEmpty(kConvOnly, family);
    if (!request.shape.empty()) {
      RequireEmpty("m n k", "a shape");
      RequireEmpty(kConvOnly, "a shape");
    } else if (family == "gemm") {
      for (const char* column : {"m", "n", "k"})
        request.shape += fmt::format("{}{}", request.shape.empty() ? "" : "x", Size(column));
    } else if (family == "attention") {
      throw UsageError("the row has no shape");
    } else {
      request.shape = family == "conv" ? ConvShape() : std::to_string(Size("n"));
    }
    for (const Flag& flag : operation.Flags()) {
      const std::string_view cell = Cell(flag.name);
      if (flag.IsFile() || cell.empty()) continue;
      Facts::mapped_type& value = request.flags[flag.name];
      if (flag.kind == Flag::Kind::kInteger) value = Size(flag.name);
      if (flag.kind == Flag::Kind::kSwitch) value = YesOrNoCell(cell);
      if (flag.kind == Flag::Kind::kNumber) value = DecimalCell(cell, header_.delimiter);
    }
    Cell("shape");  // Which an error in reading the request is about.
    return request;
  }

  std::string ConvShape() {
    const auto any = [&](std::string_view columns) {
      return std::ranges::any_of(SplitAt(columns, ' '),
                                 [&](std::string_view column) { return !Cell(column).empty(); });
    };
    const std::string_view sides = any("d t pad_d stride_d dilation_d")   ? "dhw"
                                   : any("h r pad_h stride_h dilation_h") ? "hw"
                                                                          : "w";
    std::string shape;
    for (const std::string_view column : SplitAt(
             std::array{"n c w k s", "n c h w k r s", "n c d h w k t r s"}[sides.size() - 1], ' '))
      shape += fmt::format("{}{}_", column, Size(column));
    for (const auto& [part, column] :
         {std::pair{"pad", "pad"}, {"stride", "stride"}, {"dil", "dilation"}}) {
      const int64_t usual = column == std::string_view("pad") ? 0 : 1;
      std::vector<int64_t> steps =
          Cell(column).empty()
              ? std::vector(sides.size(), usual)
              : PerAxisCell(Cell(column), sides.size(), header_.delimiter, usual, INT_MAX);
      for (size_t i = 0; i < sides.size(); ++i) {
        const std::string own = fmt::format("{}_{}", column, sides[i]);
        if (!Cell(own).empty()) steps[i] = Size(own, usual);
      }
      shape += fmt::format("{}{}_", part, fmt::join(steps, "x"));
    }
    shape += fmt::format("g{}", Cell("groups").empty() ? 1 : Size("groups"));
    const std::string layout = LowerCase(Cell("layout"));
    if (layout == "nhwc" || layout == fmt::format("n{}c", sides) ||
        layout.starts_with("channels_last"))
      return shape + "_nhwc";
    if (layout.empty() || layout == "nchw" || layout == fmt::format("nc{}", sides)) return shape;
    throw UsageError(fmt::format("'{0}' is not nc{1} or n{1}c", Printable(Cell("layout")), sides));
  }

  const Header& header_;
  const std::vector<std::string>& cells_;
  std::optional<size_t> column_;
};

void TakeHeader(const Header& header, int64_t line, ProblemList& list) {
  for (size_t index = 0; index < header.columns.size(); ++index) {
    const std::string_view column = header.columns[index];
    const std::string heading = Printable(header.headings[index]);
    const size_t first = std::ranges::find(header.columns, column) - header.columns.begin();
    if (column.empty() && !heading.empty()) list.Note("the column '" + heading + "' is ignored");
    if (column.empty() || first == index || column == "label") continue;
    throw UsageError(fmt::format("line {}, column {} ({}): column {} gives {} already", line,
                                 index + 1, heading, first + 1, column));
  }
  if (header.Has("calls")) list.SetCounted();
}

// A spreadsheet's errors, such as #REF! and #N/A, are no comments.
bool IsComment(std::string_view line) {
  line = Trimmed(line.substr(line.starts_with('"') ? 1 : 0));
  const std::string_view first = line.substr(0, line.find_first_of(",;\t \""));
  return line.starts_with('#') && first != "#N/A" && !first.ends_with('!') && !first.ends_with('?');
}

// A row of empty cells, or Markdown's rule or fence.
bool IsBlankRow(const std::vector<std::string>& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) {
    return cell.find_first_not_of("-:=`\x1a") == std::string::npos;
  });
}

}  // namespace

bool HasTableHeader(std::string_view start, std::string& hint) {
  LineReader lines = LineReader::OfText(start);
  for (std::optional<std::string_view> line;
       (line = lines.Next()) && lines.number() <= kMostTitleLines;) {
    const Header header = BestHeaderIn(*line);
    if (header.Lacking().empty()) return true;
    if (header.Known() >= 2 && hint.empty()) {
      hint = fmt::format("line {} looks like a table's header, but has no column {}",
                         lines.number(), header.Lacking());
    }
  }
  return false;
}

void ReadTable(LineReader& lines, ProblemList& list) {
  std::optional<Header> header;
  bool has_rows = false;
  bool has_plain_header = false;  // NumPy starts its own with #.
  while (const std::optional<std::string_view> line = lines.Next()) {
    const int64_t number = lines.number();
    if (number > kMostLines)
      throw UsageError(fmt::format("a table has at most {} lines", kMostLines));
    // Tables may follow each other. Only a line without digits is worth trying as another header.
    if (!has_rows || std::ranges::none_of(*line, IsDigit)) {
      if (Header found = BestHeaderIn(*line); found.Lacking().empty()) {
        if (header && has_plain_header && IsComment(*line) && found.columns != header->columns) {
          throw UsageError(fmt::format(
              "line {} may be a comment or another header; remove the line, or its #", number));
        }
        has_plain_header |= !IsComment(*line);
        TakeHeader(header.emplace(std::move(found)), number, list);
        continue;
      }
    }
    if (!header) continue;
    if (IsComment(*line)) {
      // It may be a row that was switched off, or one whose label starts so.
      if (std::ranges::count(*line, header->delimiter) + 1 < std::ssize(header->columns)) continue;
      list.CountRecord("table");
      list.Skip("the row starts with #, as a comment does");
      continue;
    }
    std::string text(*line);
    std::optional<std::vector<std::string>> cells;
    while (!(cells = SplitCells(text, header->delimiter))) {
      const std::optional<std::string_view> more = lines.Next();
      if (!more || lines.number() > number + 100)
        throw UsageError(fmt::format("line {}: a quotation mark is never closed", number));
      text.append(" ").append(*more);
    }
    if (IsBlankRow(*cells)) continue;
    has_rows = true;
    list.CountRecord("table");
    Row row(*header, *cells);
    try {
      row.AddTo(list);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("line {}{}: {}", number, row.ColumnText(), error.what()));
    }
  }
  if (!has_rows) throw UsageError("the table has a header and no rows");
}

}  // namespace drift
