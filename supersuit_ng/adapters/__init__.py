"""Other libraries' interfaces over a vector env."""
