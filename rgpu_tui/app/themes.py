"""The dark and light themes. Textual's built-in themes are also selectable."""

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

NO_COLOR_THEME = "ansi-dark"

DARK_THEME = Theme(
    name="rgpu-dark",
    primary="#6fb3f2",
    secondary="#b79df5",
    accent="#f79a5a",
    success="#7ccf8b",
    warning="#ecc56b",
    error="#f2717f",
    foreground="#dde1ea",
    background="#14161d",
    surface="#1b1e28",
    panel="#252937",
    variables={
        "text-primary": "#7dbcf5",
        "text-secondary": "#c0a9f7",
        "text-accent": "#f7a065",
        "text-success": "#86d694",
        "text-warning": "#ecc56b",
        "text-error": "#f77f8c",
    },
)

LIGHT_THEME = Theme(
    name="rgpu-light",
    primary="#1c63b0",
    secondary="#6b3fc0",
    accent="#b8480c",
    success="#1c7536",
    warning="#8a5d00",
    error="#bd2438",
    foreground="#1b1f2a",
    background="#fbfaf7",
    surface="#f3f1eb",
    panel="#e7e4db",
    dark=False,
    variables={
        "text-primary": "#175aa3",
        "text-secondary": "#6438b8",
        "text-accent": "#ad4208",
        "text-success": "#186d31",
        "text-warning": "#825700",
        "text-error": "#b41f33",
    },
)


def create_terminal_theme(theme: Theme) -> TerminalTheme:
    """Derive an ANSI palette for tool output from `theme`. Textual's default has too little contrast with it."""
    roles = ("error", "success", "warning", "primary", "secondary", "primary")
    colors = [Color.parse(theme.variables[f"text-{role}"]).rgb for role in roles]
    background, foreground = (Color.parse(str(color)) for color in (theme.background, theme.foreground))
    gray = background.blend(foreground, 0.62)
    return TerminalTheme(background.rgb, foreground.rgb, [gray.rgb, *colors, foreground.rgb])
