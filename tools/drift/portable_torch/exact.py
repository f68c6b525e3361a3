"""The operations of aten that are left to PyTorch, by name and in all their forms."""

from __future__ import annotations

# They move, compare or count, or round once as IEEE 754 says.
_EVERYWHERE = """
    _assert_async _efficientzerotensor _functional_assert_async _local_scalar_dense _make_dep_token
    _empty_affine_quantized _empty_per_channel_affine_quantized
    _fused_sdp_choice _reshape_alias _stack _chunk_cat as_strided cat channel_shuffle empty
    empty_strided eye fill flip from_file im2col is_set_to narrow_copy native_channel_shuffle
    pixel_shuffle pixel_unshuffle record_stream repeat_interleave resize roll set
    split_with_sizes_copy tril tril_indices triu triu_indices unfold view view_as_real zero
    complex view_as_complex
    gather index index_fill index_select masked_fill masked_scatter masked_select
    nonzero nonzero_static take where
    reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d
    __ilshift__ __irshift__ __lshift__ __rshift__ bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor gcd lcm logical_and logical_not logical_or
    logical_xor all any count_nonzero eq equal ge gt isin isnan isneginf isposinf le lt ne signbit
    _aminmax _cummax_helper _cummin_helper _unique _unique2 amax amin aminmax argmax argmin
    bucketize max min searchsorted unique_consecutive unique_dim unique_dim_consecutive
    adaptive_max_pool2d adaptive_max_pool3d max_pool2d_with_indices max_pool3d_with_indices
    ceil clamp clamp_max clamp_min copysign floor fmax fmin frac frexp heaviside maximum
    minimum nan_to_num neg nextafter round sign trunc
    _prelu_kernel _prelu_kernel_backward hardtanh leaky_relu leaky_relu_backward relu
    _amp_foreach_non_finite_check_and_unscale _amp_update_scale
"""
# On complex numbers they round several times.
_IF_REAL = "abs reciprocal sgn"
# Of several writes to one place, the last stays if PyTorch is asked for deterministic algorithms.
_IN_ORDER = "_index_put_impl index_copy scatter"
# On a CPU they follow one order with nothing to fuse. A GPU's tensors are taken there and back.
_ON_CPU = """
    bincount col2im cumprod cumsum trace unfold_backward multinomial random randperm
    kthvalue median mode nanmedian round.decimals round.decimals_out
    hardsigmoid hardsigmoid_backward hardswish
    reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
"""
# Of other namespaces: those collectives that add nothing.
_TRANSFERS = """
    allgather allgather_coalesced allgather_into_tensor_coalesced _allgather_base alltoall
    alltoall_base barrier broadcast gather monitored_barrier recv recv_any_source scatter send
"""
EXACT = frozenset(_EVERYWHERE.split())
EXACT_IF_REAL = frozenset(_IF_REAL.split())
EXACT_IN_ORDER = frozenset(_IN_ORDER.split())
EXACT_ON_CPU = frozenset(_ON_CPU.split())
TRANSFERS = frozenset(_TRANSFERS.split())
