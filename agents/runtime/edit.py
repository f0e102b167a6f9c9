"""Changing what an agent declared."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import jax

import symgraph as sg
import symgraph.tensor as T
from agents.parts.spaces import leaves_of
from agents.runtime import markers
from agents.runtime.declaration import Body, Declaration


class EditError(ValueError):
    """An edit would be wrong, or would have no effect."""


class Edit(Declaration):
    """What `with agent.edit() as g:` gives: a draft of the agent's Declaration."""

    def __init__(self, original: Declaration) -> None:
        vars(self).update(vars(original))
        self._body = Body._make(map(copy.copy, original._body))
        self._fields, self._memory = dict(original._fields), dict(original._memory)
        self._edits = list(original._edits)
        self._open = True
        self._scope = sg.current_graph().scope_name
        self._registered: set[T.Variable] = set()

    def replace(self, old: Any, new: Any) -> None:
        """Make everything that reads `old`, a tensor or its name, read `new` instead.

        `new` may read `old`. The change reaches acting, training, returns and target copies. Read
        `g[name]` again afterwards: tensors from before the change still compute the old way.
        """
        self._check_open()
        old = self[old] if isinstance(old, str) else old
        if jax.tree.structure(old) != jax.tree.structure(new):
            raise EditError(f"The replacement must be nested as {jax.tree.structure(old)}.")
        mapping = {
            key: value if isinstance(value, T.Tensor) else T.asarray(value, key.dtype)
            for key, value in zip(leaves_of(old), leaves_of(new), strict=True)
            if key is not value
        }
        if not mapping:
            raise EditError("Replacing a tensor by itself changes nothing.")
        for key, value in mapping.items():
            if value.shape != key.shape:
                raise EditError(
                    f"{key.name} is {key.shape}, and its replacement {value.shape} (made at "
                    f"{value.origin})."
                )
        if set(mapping).isdisjoint(sg.ancestors(self._body._replace(named={}))):
            raise EditError(
                f"Nothing reads {next(iter(mapping)).name}, so replacing it would have no effect. "
                "If an earlier replacement changed it, read it from g again."
            )
        self._body = sg.clone(self._body, mapping, strict=False)
        self._collect_updates()
        self._edits.append(f"replace {next(iter(mapping)).name}")

    def add_loss(
        self,
        name: str,
        loss: T.Tensor,
        *,
        weight: Any = 1.0,
        params: Sequence[T.Variable] | None = None,
    ) -> None:
        """Also minimise `weight * loss`, report `loss`, and name it `g[name]`.

        It trains every network that it reads, or only `params`. Each Variable stays with the
        optimizer that trains it already; the first optimizer takes the others.
        """
        self._check_open()
        if not isinstance(loss, T.Tensor) or loss.ndim:
            raise EditError(
                f"The loss {name!r} must be a scalar tensor, not {loss!r}. Take its mean."
            )
        if T.asarray(weight).ndim or (not isinstance(weight, T.Tensor) and weight == 0):
            raise EditError(f"The weight of {name!r} must be one number other than 0.")
        trained = markers.trained_by(loss)
        if params is not None:
            trained = sg.TensorList(v for v in params if v in trained)
        if not trained:
            raise EditError(
                f"No gradient leads from the loss {name!r} to a trainable Variable"
                f"{' in params=' * (params is not None)}, so adding it would have no effect."
            )
        self[name] = loss
        super().watch(name)
        self._body.added.append((weight * loss, None if params is None else list(trained)))
        self._edits.append(f"add_loss {name}")

    def watch(self, name: str, x: T.Tensor | None = None) -> None:
        self._check_open()
        super().watch(name, x)
        self._edits.append(f"watch {name}")

    def _collect_updates(self) -> None:
        """Take in what new layers registered, so that later replacements reach that too."""
        for variable, value in sg.get_updates(scope=self._scope).items():
            if variable not in self._registered:
                self._registered.add(variable)
                self._body.moving.append((variable, value))

    def _check_open(self) -> None:
        if not self._open:
            raise EditError("This edit is over. Open another with `with agent.edit() as g:`.")
