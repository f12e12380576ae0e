"""What the templates are handed, and the rendering of them."""
