"""Random shifts of images while learning (Kostrikov et al. 2021)."""

import symgraph as sg
import symgraph.tensor as T
from agents import Declaration, EditError, named_edit, option, parts


@named_edit
def random_shift(
    g: Declaration, *, pad: int = option(4, "The longest shift, in pixels.", low=1, high=2**10)
) -> None:
    """Learn from images that are each moved by up to `pad` pixels, with their edges repeated.

    An observation and the next move apart, and the frames of a stack together. Acting sees the
    true images, and so do a policy gradient's old values and log-probabilities.
    """
    images = [x for x in sg.ancestors(g["obs"], stop=lambda _: True) if parts.is_grid(x)]
    if not images:
        raise EditError(f"It needs images, and {g.observation_space} has none.")
    learning = ~g.deterministic
    g.replace(images, [T.where(learning, _shifted(x, pad), x) for x in images])
    if "td_target" in g:
        g.replace("td_target", g.copy(g["td_target"], {learning: T.array(True)}))


def _shifted(images: T.Tensor, pad: int) -> T.Tensor:
    for axis in (2, 3):
        shift, size = T.random.randint((T.shape(images)[0], 1), -pad, pad + 1), images.shape[axis]
        places = T.clip(T.arange(size)[None] + shift, 0, size - 1)
        images = T.take_along_axis(images, T.expand_dims(places, (1, 5 - axis)), axis)
    return images
