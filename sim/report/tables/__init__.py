"""The report's tables, as CSV, Markdown and LaTeX."""
