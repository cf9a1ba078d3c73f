"""The pipeline's steps. Each is a function from a run's folder to files in it, safe to repeat."""
