"""The array contract and parameter checks, for all packages."""
