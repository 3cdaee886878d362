"""Virtual servers, their pools, and the backends in those."""
