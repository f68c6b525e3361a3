// Compiled once for each instruction set, with DRIFT_ISA_NAMESPACE and DRIFT_LANES defined.

#include "kernels/portable/cpu/kernels.h"

#include "kernels/portable/cpu/vector/finish.h"
#include "kernels/portable/cpu/vector/gather.h"
#include "kernels/portable/cpu/vector/mix.h"
#include "kernels/portable/cpu/vector/narrow_rows.h"
#include "kernels/portable/cpu/vector/pack.h"
#include "kernels/portable/cpu/vector/rows.h"
#include "kernels/portable/cpu/vector/scores.h"
#include "kernels/portable/cpu/vector/stream.h"
#include "kernels/portable/cpu/vector/tile.h"

namespace drift::portable::DRIFT_ISA_NAMESPACE {

constinit const Kernels kKernels{.lanes = kLanes,
                                 .tile_rows = kTileRows,
                                 .panel_columns = kPanelColumns,
                                 .copy = CopyRows,
                                 .transpose = TransposeRows,

                                 .multiply = MultiplyBlock,
                                 .gather = Gather,
                                 .stream_terms = StreamTerms,
                                 .stream_columns = StreamColumns,
                                 .add = AddRows,
                                 .finish = Finish,
                                 .reduce_row = ReduceRow,
                                 .write_row = WriteRow,
                                 .narrow_rows = NormalizeNarrowRows,
                                 .join_chain = JoinChain,
                                 .mix = Mix,
                                 .add_bias = AddBias,
                                 .weigh_keys = WeighKeys,
                                 .weigh_queries = WeighQueries};

}  // namespace drift::portable::DRIFT_ISA_NAMESPACE
