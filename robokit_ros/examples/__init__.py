"""Small programs to copy, and the inputs of the demo."""
