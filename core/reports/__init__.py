"""Self-contained HTML pages that present results."""
