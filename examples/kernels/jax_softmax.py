"""drift_bench --op=softmax --kernel=examples/kernels/jax_softmax.py:softmax"""

import jax
import jax.numpy as jnp


def _softmax(x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    weights = jnp.exp(wide - wide.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True)).astype(x.dtype)


softmax = jax.jit(_softmax)
softmax.op = "softmax"  # log_softmax has the same inputs.
softmax.arithmetic = "flushes_subnormals"  # As XLA does. Without this line it is measured.
