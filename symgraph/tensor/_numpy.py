"""The functions of `jax.numpy` as ops, one line each so that editors can see them."""

from typing import Any

import jax.numpy as jnp

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op
from symgraph.tensor._wrap import wrap

# fmt: off
__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "all",
    "allclose",
    "amax",
    "amin",
    "angle",
    "any",
    "append",
    "apply_along_axis",
    "apply_over_axes",
    "arange",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "argpartition",
    "argsort",
    "argwhere",
    "around",
    "array",
    "array_equal",
    "array_equiv",
    "array_split",
    "asarray",
    "asin",
    "asinh",
    "astype",
    "atan",
    "atan2",
    "atanh",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "average",
    "bartlett",
    "bincount",
    "bitwise_and",
    "bitwise_count",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "blackman",
    "block",
    "broadcast_arrays",
    "broadcast_to",
    "cbrt",
    "ceil",
    "choose",
    "clip",
    "column_stack",
    "compress",
    "concat",
    "concatenate",
    "conj",
    "conjugate",
    "convolve",
    "copy",
    "copysign",
    "corrcoef",
    "correlate",
    "cos",
    "cosh",
    "count_nonzero",
    "cov",
    "cross",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "deg2rad",
    "degrees",
    "delete",
    "diag",
    "diag_indices",
    "diag_indices_from",
    "diagflat",
    "diagonal",
    "diff",
    "digitize",
    "divide",
    "divmod",
    "dot",
    "dsplit",
    "dstack",
    "ediff1d",
    "einsum",
    "empty",
    "empty_like",
    "equal",
    "exp",
    "exp2",
    "expand_dims",
    "expm1",
    "extract",
    "eye",
    "fabs",
    "fill_diagonal",
    "flatnonzero",
    "flip",
    "fliplr",
    "flipud",
    "float_power",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frexp",
    "fromfunction",
    "full",
    "full_like",
    "gcd",
    "geomspace",
    "gradient",
    "greater",
    "greater_equal",
    "hamming",
    "hanning",
    "heaviside",
    "histogram",
    "histogram2d",
    "histogram_bin_edges",
    "histogramdd",
    "hsplit",
    "hstack",
    "hypot",
    "i0",
    "identity",
    "imag",
    "indices",
    "inner",
    "insert",
    "interp",
    "intersect1d",
    "invert",
    "isclose",
    "iscomplex",
    "isfinite",
    "isin",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "isreal",
    "ix_",
    "kaiser",
    "kron",
    "lcm",
    "ldexp",
    "left_shift",
    "less",
    "less_equal",
    "lexsort",
    "linspace",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logaddexp2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logspace",
    "mask_indices",
    "matmul",
    "matrix_transpose",
    "matvec",
    "max",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "min",
    "minimum",
    "minmax",
    "mod",
    "modf",
    "moveaxis",
    "multiply",
    "nan_to_num",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "negative",
    "nextafter",
    "nonzero",
    "not_equal",
    "ones",
    "ones_like",
    "outer",
    "packbits",
    "pad",
    "partition",
    "percentile",
    "permute_dims",
    "piecewise",
    "place",
    "poly",
    "polyadd",
    "polyder",
    "polydiv",
    "polyfit",
    "polyint",
    "polymul",
    "polysub",
    "polyval",
    "positive",
    "pow",
    "power",
    "prod",
    "ptp",
    "put",
    "put_along_axis",
    "quantile",
    "rad2deg",
    "radians",
    "ravel",
    "ravel_multi_index",
    "real",
    "reciprocal",
    "remainder",
    "repeat",
    "reshape",
    "resize",
    "right_shift",
    "rint",
    "roll",
    "rollaxis",
    "roots",
    "rot90",
    "round",
    "searchsorted",
    "select",
    "setdiff1d",
    "setxor1d",
    "sign",
    "signbit",
    "sin",
    "sinc",
    "sinh",
    "sort",
    "sort_complex",
    "spacing",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "subtract",
    "sum",
    "swapaxes",
    "take",
    "take_along_axis",
    "tan",
    "tanh",
    "tensordot",
    "tile",
    "trace",
    "transpose",
    "trapezoid",
    "tri",
    "tril",
    "tril_indices",
    "tril_indices_from",
    "triu",
    "triu_indices",
    "triu_indices_from",
    "true_divide",
    "trunc",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unpackbits",
    "unravel_index",
    "unstack",
    "unwrap",
    "vander",
    "var",
    "vdot",
    "vecdot",
    "vecmat",
    "vsplit",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]
# fmt: on

abs: Op[Tensor] = wrap(jnp, "abs")
absolute: Op[Tensor] = wrap(jnp, "absolute")
acos: Op[Tensor] = wrap(jnp, "acos")
acosh: Op[Tensor] = wrap(jnp, "acosh")
add: Op[Tensor] = wrap(jnp, "add")
all: Op[Tensor] = wrap(jnp, "all")
allclose: Op[Tensor] = wrap(jnp, "allclose")
amax: Op[Tensor] = wrap(jnp, "amax")
amin: Op[Tensor] = wrap(jnp, "amin")
angle: Op[Tensor] = wrap(jnp, "angle")
any: Op[Tensor] = wrap(jnp, "any")
append: Op[Tensor] = wrap(jnp, "append")
apply_along_axis: Op[Tensor] = wrap(jnp, "apply_along_axis")
apply_over_axes: Op[Tensor] = wrap(jnp, "apply_over_axes")
arange: Op[Tensor] = wrap(jnp, "arange")
arccos: Op[Tensor] = wrap(jnp, "arccos")
arccosh: Op[Tensor] = wrap(jnp, "arccosh")
arcsin: Op[Tensor] = wrap(jnp, "arcsin")
arcsinh: Op[Tensor] = wrap(jnp, "arcsinh")
arctan: Op[Tensor] = wrap(jnp, "arctan")
arctan2: Op[Tensor] = wrap(jnp, "arctan2")
arctanh: Op[Tensor] = wrap(jnp, "arctanh")
argmax: Op[Tensor] = wrap(jnp, "argmax")
argmin: Op[Tensor] = wrap(jnp, "argmin")
argpartition: Op[Tensor] = wrap(jnp, "argpartition")
argsort: Op[Tensor] = wrap(jnp, "argsort")
argwhere: Op[Tensor] = wrap(jnp, "argwhere")
around: Op[Tensor] = wrap(jnp, "around")
array: Op[Tensor] = wrap(jnp, "array")
array_equal: Op[Tensor] = wrap(jnp, "array_equal")
array_equiv: Op[Tensor] = wrap(jnp, "array_equiv")
array_split: Op[Any] = wrap(jnp, "array_split")
asarray: Op[Tensor] = wrap(jnp, "asarray")
asin: Op[Tensor] = wrap(jnp, "asin")
asinh: Op[Tensor] = wrap(jnp, "asinh")
astype: Op[Tensor] = wrap(jnp, "astype")
atan: Op[Tensor] = wrap(jnp, "atan")
atan2: Op[Tensor] = wrap(jnp, "atan2")
atanh: Op[Tensor] = wrap(jnp, "atanh")
atleast_1d: Op[Any] = wrap(jnp, "atleast_1d")
atleast_2d: Op[Any] = wrap(jnp, "atleast_2d")
atleast_3d: Op[Any] = wrap(jnp, "atleast_3d")
average: Op[Any] = wrap(jnp, "average")
bartlett: Op[Tensor] = wrap(jnp, "bartlett")
bincount: Op[Tensor] = wrap(jnp, "bincount")
bitwise_and: Op[Tensor] = wrap(jnp, "bitwise_and")
bitwise_count: Op[Tensor] = wrap(jnp, "bitwise_count")
bitwise_invert: Op[Tensor] = wrap(jnp, "bitwise_invert")
bitwise_left_shift: Op[Tensor] = wrap(jnp, "bitwise_left_shift")
bitwise_not: Op[Tensor] = wrap(jnp, "bitwise_not")
bitwise_or: Op[Tensor] = wrap(jnp, "bitwise_or")
bitwise_right_shift: Op[Tensor] = wrap(jnp, "bitwise_right_shift")
bitwise_xor: Op[Tensor] = wrap(jnp, "bitwise_xor")
blackman: Op[Tensor] = wrap(jnp, "blackman")
block: Op[Tensor] = wrap(jnp, "block")
broadcast_arrays: Op[Any] = wrap(jnp, "broadcast_arrays")
broadcast_to: Op[Tensor] = wrap(jnp, "broadcast_to")
cbrt: Op[Tensor] = wrap(jnp, "cbrt")
ceil: Op[Tensor] = wrap(jnp, "ceil")
choose: Op[Tensor] = wrap(jnp, "choose")
clip: Op[Tensor] = wrap(jnp, "clip")
column_stack: Op[Tensor] = wrap(jnp, "column_stack")
compress: Op[Tensor] = wrap(jnp, "compress")
concat: Op[Tensor] = wrap(jnp, "concat")
concatenate: Op[Tensor] = wrap(jnp, "concatenate")
conj: Op[Tensor] = wrap(jnp, "conj")
conjugate: Op[Tensor] = wrap(jnp, "conjugate")
convolve: Op[Tensor] = wrap(jnp, "convolve")
copy: Op[Tensor] = wrap(jnp, "copy")
copysign: Op[Tensor] = wrap(jnp, "copysign")
corrcoef: Op[Tensor] = wrap(jnp, "corrcoef")
correlate: Op[Tensor] = wrap(jnp, "correlate")
cos: Op[Tensor] = wrap(jnp, "cos")
cosh: Op[Tensor] = wrap(jnp, "cosh")
count_nonzero: Op[Tensor] = wrap(jnp, "count_nonzero")
cov: Op[Tensor] = wrap(jnp, "cov")
cross: Op[Tensor] = wrap(jnp, "cross")
cumprod: Op[Tensor] = wrap(jnp, "cumprod")
cumsum: Op[Tensor] = wrap(jnp, "cumsum")
cumulative_prod: Op[Tensor] = wrap(jnp, "cumulative_prod")
cumulative_sum: Op[Tensor] = wrap(jnp, "cumulative_sum")
deg2rad: Op[Tensor] = wrap(jnp, "deg2rad")
degrees: Op[Tensor] = wrap(jnp, "degrees")
delete: Op[Tensor] = wrap(jnp, "delete")
diag: Op[Tensor] = wrap(jnp, "diag")
diag_indices: Op[Any] = wrap(jnp, "diag_indices")
diag_indices_from: Op[Any] = wrap(jnp, "diag_indices_from")
diagflat: Op[Tensor] = wrap(jnp, "diagflat")
diagonal: Op[Tensor] = wrap(jnp, "diagonal")
diff: Op[Tensor] = wrap(jnp, "diff")
digitize: Op[Tensor] = wrap(jnp, "digitize")
divide: Op[Tensor] = wrap(jnp, "divide")
divmod: Op[Any] = wrap(jnp, "divmod")
dot: Op[Tensor] = wrap(jnp, "dot")
dsplit: Op[Any] = wrap(jnp, "dsplit")
dstack: Op[Tensor] = wrap(jnp, "dstack")
ediff1d: Op[Tensor] = wrap(jnp, "ediff1d")
einsum: Op[Tensor] = wrap(jnp, "einsum")
empty: Op[Tensor] = wrap(jnp, "empty")
empty_like: Op[Tensor] = wrap(jnp, "empty_like")
equal: Op[Tensor] = wrap(jnp, "equal")
exp: Op[Tensor] = wrap(jnp, "exp")
exp2: Op[Tensor] = wrap(jnp, "exp2")
expand_dims: Op[Tensor] = wrap(jnp, "expand_dims")
expm1: Op[Tensor] = wrap(jnp, "expm1")
extract: Op[Tensor] = wrap(jnp, "extract")
eye: Op[Tensor] = wrap(jnp, "eye")
fabs: Op[Tensor] = wrap(jnp, "fabs")
fill_diagonal: Op[Tensor] = wrap(jnp, "fill_diagonal")
flatnonzero: Op[Tensor] = wrap(jnp, "flatnonzero")
flip: Op[Tensor] = wrap(jnp, "flip")
fliplr: Op[Tensor] = wrap(jnp, "fliplr")
flipud: Op[Tensor] = wrap(jnp, "flipud")
float_power: Op[Tensor] = wrap(jnp, "float_power")
floor: Op[Tensor] = wrap(jnp, "floor")
floor_divide: Op[Tensor] = wrap(jnp, "floor_divide")
fmax: Op[Tensor] = wrap(jnp, "fmax")
fmin: Op[Tensor] = wrap(jnp, "fmin")
fmod: Op[Tensor] = wrap(jnp, "fmod")
frexp: Op[Any] = wrap(jnp, "frexp")
fromfunction: Op[Tensor] = wrap(jnp, "fromfunction")
full: Op[Tensor] = wrap(jnp, "full")
full_like: Op[Tensor] = wrap(jnp, "full_like")
gcd: Op[Tensor] = wrap(jnp, "gcd")
geomspace: Op[Tensor] = wrap(jnp, "geomspace")
gradient: Op[Any] = wrap(jnp, "gradient")
greater: Op[Tensor] = wrap(jnp, "greater")
greater_equal: Op[Tensor] = wrap(jnp, "greater_equal")
hamming: Op[Tensor] = wrap(jnp, "hamming")
hanning: Op[Tensor] = wrap(jnp, "hanning")
heaviside: Op[Tensor] = wrap(jnp, "heaviside")
histogram: Op[Any] = wrap(jnp, "histogram")
histogram2d: Op[Any] = wrap(jnp, "histogram2d")
histogram_bin_edges: Op[Tensor] = wrap(jnp, "histogram_bin_edges")
histogramdd: Op[Any] = wrap(jnp, "histogramdd")
hsplit: Op[Any] = wrap(jnp, "hsplit")
hstack: Op[Tensor] = wrap(jnp, "hstack")
hypot: Op[Tensor] = wrap(jnp, "hypot")
i0: Op[Tensor] = wrap(jnp, "i0")
identity: Op[Tensor] = wrap(jnp, "identity")
imag: Op[Tensor] = wrap(jnp, "imag")
indices: Op[Any] = wrap(jnp, "indices")
inner: Op[Tensor] = wrap(jnp, "inner")
insert: Op[Tensor] = wrap(jnp, "insert")
interp: Op[Tensor] = wrap(jnp, "interp")
intersect1d: Op[Any] = wrap(jnp, "intersect1d")
invert: Op[Tensor] = wrap(jnp, "invert")
isclose: Op[Tensor] = wrap(jnp, "isclose")
iscomplex: Op[Tensor] = wrap(jnp, "iscomplex")
isfinite: Op[Tensor] = wrap(jnp, "isfinite")
isin: Op[Tensor] = wrap(jnp, "isin")
isinf: Op[Tensor] = wrap(jnp, "isinf")
isnan: Op[Tensor] = wrap(jnp, "isnan")
isneginf: Op[Tensor] = wrap(jnp, "isneginf")
isposinf: Op[Tensor] = wrap(jnp, "isposinf")
isreal: Op[Tensor] = wrap(jnp, "isreal")
ix_: Op[Any] = wrap(jnp, "ix_")
kaiser: Op[Tensor] = wrap(jnp, "kaiser")
kron: Op[Tensor] = wrap(jnp, "kron")
lcm: Op[Tensor] = wrap(jnp, "lcm")
ldexp: Op[Tensor] = wrap(jnp, "ldexp")
left_shift: Op[Tensor] = wrap(jnp, "left_shift")
less: Op[Tensor] = wrap(jnp, "less")
less_equal: Op[Tensor] = wrap(jnp, "less_equal")
lexsort: Op[Tensor] = wrap(jnp, "lexsort")
linspace: Op[Tensor] = wrap(jnp, "linspace")
log: Op[Tensor] = wrap(jnp, "log")
log10: Op[Tensor] = wrap(jnp, "log10")
log1p: Op[Tensor] = wrap(jnp, "log1p")
log2: Op[Tensor] = wrap(jnp, "log2")
logaddexp: Op[Tensor] = wrap(jnp, "logaddexp")
logaddexp2: Op[Tensor] = wrap(jnp, "logaddexp2")
logical_and: Op[Tensor] = wrap(jnp, "logical_and")
logical_not: Op[Tensor] = wrap(jnp, "logical_not")
logical_or: Op[Tensor] = wrap(jnp, "logical_or")
logical_xor: Op[Tensor] = wrap(jnp, "logical_xor")
logspace: Op[Tensor] = wrap(jnp, "logspace")
mask_indices: Op[Any] = wrap(jnp, "mask_indices")
matmul: Op[Tensor] = wrap(jnp, "matmul")
matrix_transpose: Op[Tensor] = wrap(jnp, "matrix_transpose")
matvec: Op[Tensor] = wrap(jnp, "matvec")
max: Op[Tensor] = wrap(jnp, "max")
maximum: Op[Tensor] = wrap(jnp, "maximum")
mean: Op[Tensor] = wrap(jnp, "mean")
median: Op[Tensor] = wrap(jnp, "median")
meshgrid: Op[Any] = wrap(jnp, "meshgrid")
min: Op[Tensor] = wrap(jnp, "min")
minimum: Op[Tensor] = wrap(jnp, "minimum")
minmax: Op[Any] = wrap(jnp, "minmax")
mod: Op[Tensor] = wrap(jnp, "mod")
modf: Op[Any] = wrap(jnp, "modf")
moveaxis: Op[Tensor] = wrap(jnp, "moveaxis")
multiply: Op[Tensor] = wrap(jnp, "multiply")
nan_to_num: Op[Tensor] = wrap(jnp, "nan_to_num")
nanargmax: Op[Tensor] = wrap(jnp, "nanargmax")
nanargmin: Op[Tensor] = wrap(jnp, "nanargmin")
nancumprod: Op[Tensor] = wrap(jnp, "nancumprod")
nancumsum: Op[Tensor] = wrap(jnp, "nancumsum")
nanmax: Op[Tensor] = wrap(jnp, "nanmax")
nanmean: Op[Tensor] = wrap(jnp, "nanmean")
nanmedian: Op[Tensor] = wrap(jnp, "nanmedian")
nanmin: Op[Tensor] = wrap(jnp, "nanmin")
nanpercentile: Op[Tensor] = wrap(jnp, "nanpercentile")
nanprod: Op[Tensor] = wrap(jnp, "nanprod")
nanquantile: Op[Tensor] = wrap(jnp, "nanquantile")
nanstd: Op[Tensor] = wrap(jnp, "nanstd")
nansum: Op[Tensor] = wrap(jnp, "nansum")
nanvar: Op[Tensor] = wrap(jnp, "nanvar")
negative: Op[Tensor] = wrap(jnp, "negative")
nextafter: Op[Tensor] = wrap(jnp, "nextafter")
nonzero: Op[Any] = wrap(jnp, "nonzero")
not_equal: Op[Tensor] = wrap(jnp, "not_equal")
ones: Op[Tensor] = wrap(jnp, "ones")
ones_like: Op[Tensor] = wrap(jnp, "ones_like")
outer: Op[Tensor] = wrap(jnp, "outer")
packbits: Op[Tensor] = wrap(jnp, "packbits")
pad: Op[Tensor] = wrap(jnp, "pad")
partition: Op[Tensor] = wrap(jnp, "partition")
percentile: Op[Tensor] = wrap(jnp, "percentile")
permute_dims: Op[Tensor] = wrap(jnp, "permute_dims")
piecewise: Op[Tensor] = wrap(jnp, "piecewise")
place: Op[Tensor] = wrap(jnp, "place")
poly: Op[Tensor] = wrap(jnp, "poly")
polyadd: Op[Tensor] = wrap(jnp, "polyadd")
polyder: Op[Tensor] = wrap(jnp, "polyder")
polydiv: Op[Any] = wrap(jnp, "polydiv")
polyfit: Op[Any] = wrap(jnp, "polyfit")
polyint: Op[Tensor] = wrap(jnp, "polyint")
polymul: Op[Tensor] = wrap(jnp, "polymul")
polysub: Op[Tensor] = wrap(jnp, "polysub")
polyval: Op[Tensor] = wrap(jnp, "polyval")
positive: Op[Tensor] = wrap(jnp, "positive")
pow: Op[Tensor] = wrap(jnp, "pow")
power: Op[Tensor] = wrap(jnp, "power")
prod: Op[Tensor] = wrap(jnp, "prod")
ptp: Op[Tensor] = wrap(jnp, "ptp")
put: Op[Tensor] = wrap(jnp, "put")
put_along_axis: Op[Tensor] = wrap(jnp, "put_along_axis")
quantile: Op[Tensor] = wrap(jnp, "quantile")
rad2deg: Op[Tensor] = wrap(jnp, "rad2deg")
radians: Op[Tensor] = wrap(jnp, "radians")
ravel: Op[Tensor] = wrap(jnp, "ravel")
ravel_multi_index: Op[Tensor] = wrap(jnp, "ravel_multi_index")
real: Op[Tensor] = wrap(jnp, "real")
reciprocal: Op[Tensor] = wrap(jnp, "reciprocal")
remainder: Op[Tensor] = wrap(jnp, "remainder")
repeat: Op[Tensor] = wrap(jnp, "repeat")
reshape: Op[Tensor] = wrap(jnp, "reshape")
resize: Op[Tensor] = wrap(jnp, "resize")
right_shift: Op[Tensor] = wrap(jnp, "right_shift")
rint: Op[Tensor] = wrap(jnp, "rint")
roll: Op[Tensor] = wrap(jnp, "roll")
rollaxis: Op[Tensor] = wrap(jnp, "rollaxis")
roots: Op[Tensor] = wrap(jnp, "roots")
rot90: Op[Tensor] = wrap(jnp, "rot90")
round: Op[Tensor] = wrap(jnp, "round")
searchsorted: Op[Tensor] = wrap(jnp, "searchsorted")
select: Op[Tensor] = wrap(jnp, "select")
setdiff1d: Op[Tensor] = wrap(jnp, "setdiff1d")
setxor1d: Op[Tensor] = wrap(jnp, "setxor1d")
sign: Op[Tensor] = wrap(jnp, "sign")
signbit: Op[Tensor] = wrap(jnp, "signbit")
sin: Op[Tensor] = wrap(jnp, "sin")
sinc: Op[Tensor] = wrap(jnp, "sinc")
sinh: Op[Tensor] = wrap(jnp, "sinh")
sort: Op[Tensor] = wrap(jnp, "sort")
sort_complex: Op[Tensor] = wrap(jnp, "sort_complex")
spacing: Op[Tensor] = wrap(jnp, "spacing")
split: Op[Any] = wrap(jnp, "split")
sqrt: Op[Tensor] = wrap(jnp, "sqrt")
square: Op[Tensor] = wrap(jnp, "square")
squeeze: Op[Tensor] = wrap(jnp, "squeeze")
stack: Op[Tensor] = wrap(jnp, "stack")
std: Op[Tensor] = wrap(jnp, "std")
subtract: Op[Tensor] = wrap(jnp, "subtract")
sum: Op[Tensor] = wrap(jnp, "sum")
swapaxes: Op[Tensor] = wrap(jnp, "swapaxes")
take: Op[Tensor] = wrap(jnp, "take")
take_along_axis: Op[Tensor] = wrap(jnp, "take_along_axis")
tan: Op[Tensor] = wrap(jnp, "tan")
tanh: Op[Tensor] = wrap(jnp, "tanh")
tensordot: Op[Tensor] = wrap(jnp, "tensordot")
tile: Op[Tensor] = wrap(jnp, "tile")
trace: Op[Tensor] = wrap(jnp, "trace")
transpose: Op[Tensor] = wrap(jnp, "transpose")
trapezoid: Op[Tensor] = wrap(jnp, "trapezoid")
tri: Op[Tensor] = wrap(jnp, "tri")
tril: Op[Tensor] = wrap(jnp, "tril")
tril_indices: Op[Any] = wrap(jnp, "tril_indices")
tril_indices_from: Op[Any] = wrap(jnp, "tril_indices_from")
triu: Op[Tensor] = wrap(jnp, "triu")
triu_indices: Op[Any] = wrap(jnp, "triu_indices")
triu_indices_from: Op[Any] = wrap(jnp, "triu_indices_from")
true_divide: Op[Tensor] = wrap(jnp, "true_divide")
trunc: Op[Tensor] = wrap(jnp, "trunc")
union1d: Op[Tensor] = wrap(jnp, "union1d")
unique: Op[Any] = wrap(jnp, "unique")
unique_all: Op[Any] = wrap(jnp, "unique_all")
unique_counts: Op[Any] = wrap(jnp, "unique_counts")
unique_inverse: Op[Any] = wrap(jnp, "unique_inverse")
unique_values: Op[Tensor] = wrap(jnp, "unique_values")
unpackbits: Op[Tensor] = wrap(jnp, "unpackbits")
unravel_index: Op[Any] = wrap(jnp, "unravel_index")
unstack: Op[Any] = wrap(jnp, "unstack")
unwrap: Op[Tensor] = wrap(jnp, "unwrap")
vander: Op[Tensor] = wrap(jnp, "vander")
var: Op[Tensor] = wrap(jnp, "var")
vdot: Op[Tensor] = wrap(jnp, "vdot")
vecdot: Op[Tensor] = wrap(jnp, "vecdot")
vecmat: Op[Tensor] = wrap(jnp, "vecmat")
vsplit: Op[Any] = wrap(jnp, "vsplit")
vstack: Op[Tensor] = wrap(jnp, "vstack")
where: Op[Tensor] = wrap(jnp, "where")
zeros: Op[Tensor] = wrap(jnp, "zeros")
zeros_like: Op[Tensor] = wrap(jnp, "zeros_like")
