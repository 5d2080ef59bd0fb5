from rgpu_tui.app.details.guidance import describe_empty_state
from rgpu_tui.app.services.context import AppContext
from rgpu_tui.app.styles import TextLike
from rgpu_tui.app.widgets.table import Table


class TablePane[T](Table[T]):
    """The docstring of a subclass is shown as its help text."""

    def __init__(self, context: AppContext, id: str) -> None:
        super().__init__(id=id)
        self.context, self.state = context, context.state

    def sync_state(self) -> None:
        raise NotImplementedError

    def get_empty_message(self) -> list[TextLike]:
        return describe_empty_state(self.state)
