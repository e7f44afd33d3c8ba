"""A look inside any image with nothing installed: `inside/` runs there, `client` asks it."""
