"""The formats of other tools, read into traces and written from them."""
