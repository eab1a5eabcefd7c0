"""Results for people: text for the terminal, and the audit page."""
