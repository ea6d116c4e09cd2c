"""Makes Markdown inert: no raw HTML, no unsafe link and no image, with code unchanged.

It serves editors, to which the text streams, and exported files.
"""
