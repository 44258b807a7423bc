"""Chrome's trace event format."""
