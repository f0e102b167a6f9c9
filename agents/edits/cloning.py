"""A behaviour-cloning term beside an off-policy agent's own loss."""

from agents import Declaration, EditError, Float, named_edit, option


@named_edit
def behaviour_cloning(g: Declaration, *, weight: Float = option(1.0, "Its weight.", low=0)) -> None:
    """Also minimise `weight` · `cloning_loss`, so the policy stays near the batch's actions."""
    if "cloning_loss" not in g:
        raise EditError("Its batches hold its policy's own draws. For recorded ones, use imitate.")
    g.add_loss("behaviour_cloning", g["cloning_loss"], weight=weight)
