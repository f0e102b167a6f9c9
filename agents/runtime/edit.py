"""A draft of an agent's Declaration."""

import symgraph as sg
from agents.runtime.declaration import Declaration, EditError


class Edit(Declaration):
    """What `with agent.edit() as g:` gives. It can do all that a Declaration can."""

    def __init__(self, original: Declaration) -> None:
        vars(self).update(vars(original))
        self._body = original._body.copy()
        self._fields, self._memory = dict(original._fields), dict(original._memory)
        self._edits = list(original._edits)
        self._open = True
        self._scope = sg.current_graph().scope_name
        self._registered = set()

    def _collect_updates(self) -> None:
        self._check_open()
        super()._collect_updates()

    def _note(self, change: str) -> None:
        self._check_open()
        self._edits.append(change)

    def _check_open(self) -> None:
        if not self._open:
            raise EditError("This edit is over. Open another with `with agent.edit() as g:`.")
