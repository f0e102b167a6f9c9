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

    def _note(self, change: str) -> None:
        if not self._open:
            raise EditError("This edit is over. Open another with `with agent.edit() as g:`.")
        self._edits.append(change)
