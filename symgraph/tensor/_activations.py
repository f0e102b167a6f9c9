"""The functions of `jax.nn` as ops."""

from jax import nn

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op
from symgraph.tensor._wrap import wrap

# fmt: off
__all__ = [
    "celu", "dot_product_attention", "elu", "gelu", "glu", "hard_sigmoid", "hard_silu",
    "hard_swish", "hard_tanh", "leaky_relu", "log1mexp", "log_sigmoid", "log_softmax", "logmeanexp",
    "logsumexp", "mish", "one_hot", "relu", "relu6", "scaled_dot_general", "scaled_matmul", "selu",
    "sigmoid", "silu", "soft_sign", "softmax", "softplus", "sparse_plus", "sparse_sigmoid",
    "squareplus", "standardize", "swish",
]
# fmt: on

celu: Op[Tensor] = wrap(nn, "celu")
dot_product_attention: Op[Tensor] = wrap(nn, "dot_product_attention")
elu: Op[Tensor] = wrap(nn, "elu")
gelu: Op[Tensor] = wrap(nn, "gelu")
glu: Op[Tensor] = wrap(nn, "glu")
hard_sigmoid: Op[Tensor] = wrap(nn, "hard_sigmoid")
hard_silu: Op[Tensor] = wrap(nn, "hard_silu")
hard_swish: Op[Tensor] = wrap(nn, "hard_swish")
hard_tanh: Op[Tensor] = wrap(nn, "hard_tanh")
leaky_relu: Op[Tensor] = wrap(nn, "leaky_relu")
log1mexp: Op[Tensor] = wrap(nn, "log1mexp")
log_sigmoid: Op[Tensor] = wrap(nn, "log_sigmoid")
log_softmax: Op[Tensor] = wrap(nn, "log_softmax")
logmeanexp: Op[Tensor] = wrap(nn, "logmeanexp")
logsumexp: Op[Tensor] = wrap(nn, "logsumexp")
mish: Op[Tensor] = wrap(nn, "mish")
one_hot: Op[Tensor] = wrap(nn, "one_hot")
relu: Op[Tensor] = wrap(nn, "relu")
relu6: Op[Tensor] = wrap(nn, "relu6")
scaled_dot_general: Op[Tensor] = wrap(nn, "scaled_dot_general")
scaled_matmul: Op[Tensor] = wrap(nn, "scaled_matmul")
selu: Op[Tensor] = wrap(nn, "selu")
sigmoid: Op[Tensor] = wrap(nn, "sigmoid")
silu: Op[Tensor] = wrap(nn, "silu")
soft_sign: Op[Tensor] = wrap(nn, "soft_sign")
softmax: Op[Tensor] = wrap(nn, "softmax")
softplus: Op[Tensor] = wrap(nn, "softplus")
sparse_plus: Op[Tensor] = wrap(nn, "sparse_plus")
sparse_sigmoid: Op[Tensor] = wrap(nn, "sparse_sigmoid")
squareplus: Op[Tensor] = wrap(nn, "squareplus")
standardize: Op[Tensor] = wrap(nn, "standardize")
swish: Op[Tensor] = wrap(nn, "swish")
