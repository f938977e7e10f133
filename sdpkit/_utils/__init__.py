"""Memory, threads, labels and the type registry, for all packages."""
