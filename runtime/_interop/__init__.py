"""Memory shared with other array libraries."""
