"""Results for people: text, pages and animations."""
