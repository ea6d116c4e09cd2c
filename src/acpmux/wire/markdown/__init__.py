"""Makes Markdown inert for an editor, as it streams: no raw HTML, no unsafe link and no image, with code unchanged."""
