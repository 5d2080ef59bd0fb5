"""The data that the app displays. No module here imports Textual."""
