"""The functions of `jax.numpy.fft` as ops."""

import jax.numpy as jnp

from symgraph.graph.node import Tensor
from symgraph.graph.op import Op
from symgraph.tensor._wrap import offer

# fmt: off
__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]
# fmt: on

fft: Op[Tensor] = offer(jnp.fft.fft, "fft.")
fft2: Op[Tensor] = offer(jnp.fft.fft2, "fft.")
fftfreq: Op[Tensor] = offer(jnp.fft.fftfreq, "fft.")
fftn: Op[Tensor] = offer(jnp.fft.fftn, "fft.")
fftshift: Op[Tensor] = offer(jnp.fft.fftshift, "fft.")
hfft: Op[Tensor] = offer(jnp.fft.hfft, "fft.")
ifft: Op[Tensor] = offer(jnp.fft.ifft, "fft.")
ifft2: Op[Tensor] = offer(jnp.fft.ifft2, "fft.")
ifftn: Op[Tensor] = offer(jnp.fft.ifftn, "fft.")
ifftshift: Op[Tensor] = offer(jnp.fft.ifftshift, "fft.")
ihfft: Op[Tensor] = offer(jnp.fft.ihfft, "fft.")
irfft: Op[Tensor] = offer(jnp.fft.irfft, "fft.")
irfft2: Op[Tensor] = offer(jnp.fft.irfft2, "fft.")
irfftn: Op[Tensor] = offer(jnp.fft.irfftn, "fft.")
rfft: Op[Tensor] = offer(jnp.fft.rfft, "fft.")
rfft2: Op[Tensor] = offer(jnp.fft.rfft2, "fft.")
rfftfreq: Op[Tensor] = offer(jnp.fft.rfftfreq, "fft.")
rfftn: Op[Tensor] = offer(jnp.fft.rfftn, "fft.")
