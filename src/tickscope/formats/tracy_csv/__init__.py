"""What `tracy-csvexport` prints, from any trace."""
